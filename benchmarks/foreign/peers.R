arguments <- commandArgs(trailingOnly = TRUE)
load_array <- function(name) {
  path <- file.path(arguments[3], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- load_array("y")
X <- matrix(load_array("X"), nrow = length(y))
weights <- load_array("weights")
extra <- load_array("extra")

if (arguments[1] == "glmnet") {
  suppressMessages(library(glmnet))
  glmnet.control(fdev = 0, devmax = 1)
  run <- function() {
    glmnet(X, y, weights = weights, lambda = extra, standardize = FALSE, thresh = as.numeric(arguments[2]), maxit = 1e7)
  }
  points <- function(fit) rbind(as.matrix(fit$beta), fit$a0)
} else {
  suppressMessages(library(quantreg))
  design <- cbind(X, 1)
  run <- function() suppressWarnings(rq.fit(design, y, tau = extra, method = arguments[1]))
  points <- function(fit) fit$coefficients
}
seconds <- Inf
for (attempt in 1:3) {
  began <- Sys.time()
  fit <- run()
  seconds <- min(seconds, as.numeric(Sys.time() - began, units = "secs"))
}
writeBin(c(seconds, as.vector(points(fit))), file.path(arguments[3], "answer"))
