# An additive model per group, with REML smoothing. The answer is the prediction for the test rows.
library(mgcv)

prepare <- function(data, options) {
  read_frame <- function(prefix) {
    columns <- data[startsWith(names(data), prefix)]
    frame <- as.data.frame(setNames(columns, substring(names(columns), nchar(prefix) + 1)))
    for (name in options$factors) frame[[name]] <- factor(frame[[name]])
    frame
  }
  groups <- function(frame) {
    if (is.null(options$group)) rep(1L, nrow(frame)) else frame[[options$group]]
  }
  train <- read_frame("train.")
  train <- split(train, groups(train))
  test <- read_frame("test.")
  formula <- as.formula(options$formula)
  family <- options$family
  threads <- options$threads

  fit <- switch(options$fitter,
    gam = function(rows) gam(formula, family, rows, method = "REML"),
    bam = function(rows) bam(formula, family, rows),
    discrete = function(rows) bam(formula, family, rows, discrete = TRUE, nthreads = threads)
  )
  predict_group <- function(model, rows) as.vector(predict(model, rows, type = "response"))
  list(
    run = function() lapply(train, fit),
    answer = function(models) {
      unsplit(Map(predict_group, models, split(test, groups(test))), groups(test))
    }
  )
}
