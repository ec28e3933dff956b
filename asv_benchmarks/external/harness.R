# Times an R peer: Rscript harness.R PEER FOLDER.
# PEER defines prepare(data, options), which returns the functions run() and answer(result).
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[2]
request <- jsonlite::fromJSON(file.path(folder, "request.json"))

read_array <- function(name, shape) {
  values <- readBin(file.path(folder, name), "double", prod(shape))
  if (length(shape) > 1) dim(values) <- shape
  values
}

source(arguments[1])
call <- prepare(Map(read_array, names(request$shapes), request$shapes), request$options)

# As in compare/timing.py: the first run counts alone only when it uses up the budget.
times <- c()
repeat {
  start <- Sys.time()
  result <- call$run()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (sum(times) >= request$budget) break
}

answer <- as.array(call$answer(result))
writeBin(as.double(answer), file.path(folder, "answer"))
reply <- list(seconds = min(times), shape = I(dim(answer)))
jsonlite::write_json(reply, file.path(folder, "reply.json"), auto_unbox = TRUE, digits = NA)
