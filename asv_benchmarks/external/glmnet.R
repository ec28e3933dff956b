# A Lasso path. The answer has one row per alpha: the coefficients, then the intercept.
suppressMessages(library(glmnet))

prepare <- function(data, options) {
  X <- data[["X"]]
  if (is.null(X)) {
    X <- Matrix::sparseMatrix(
      i = data$indices, p = data$starts, x = data$values, index1 = FALSE,
      dims = c(length(data$y), length(data$starts) - 1)
    )
  }
  list(
    run = function() glmnet(X, data$y, lambda = data$alpha, standardize = FALSE),
    answer = function(fit) cbind(t(as.matrix(fit$beta)), fit$a0)
  )
}
