"""The public functions. Only here do paths, frames and keywords become matrices and options."""
