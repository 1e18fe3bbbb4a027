"""Files and frames to ids, COO segments and CSR blocks."""
