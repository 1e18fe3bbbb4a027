# Fit softImpute for ever more iterations, each fit going on from the last, and print the time and the objective.
# Arguments: a file of doubles (rows, then columns, then values), entries, penalty, rank, type, objective, seconds.
suppressMessages(library(softImpute))
given <- commandArgs(trailingOnly = TRUE)
entries <- matrix(readBin(given[1], "double", 3 * as.numeric(given[2])), ncol = 3)
penalty <- as.numeric(given[3])
y <- Incomplete(entries[, 1], entries[, 2], entries[, 3])
fit <- NULL
spent <- 0
repeat {
  spent <- spent + system.time(
    fit <- suppressWarnings(softImpute(y, as.numeric(given[4]), penalty, given[5], 1e-12, 10, warm.start = fit, final.svd = FALSE))
  )[["elapsed"]]
  objective <- sum((impute(fit, entries[, 1], entries[, 2]) - entries[, 3])^2) / 2 + penalty * sum(fit$d)
  cat(spent, format(objective, digits = 12), "\n")
  if (objective <= as.numeric(given[6]) || spent > as.numeric(given[7])) break
}
