module github.com/errand/errand/bench

go 1.27.0
