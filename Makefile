# What a target needs and the machine lacks is installed in .tools/ by scripts/install.sh.

# TASK is text: make must not expand a $ in it.
override TASK := $(value TASK)
export TASK

.PHONY: help run build test lint dist bench clean

help:
	@echo 'make run     answer a question about examples/sales/sales.csv, or TASK="..."'
	@echo 'make build   build bin/errand'
	@echo 'make test    run the tests'
	@echo 'make lint    run the linters and type checkers'
	@echo 'make dist    build the release archives in dist/'
	@echo 'make bench   compare Errand with its peers; ARGS="cost|scale|solve [FLAGS]" picks one benchmark'
	@echo 'make clean   remove bin/, dist/ and .tools/'

run build test lint dist:
	@bash scripts/$@.sh

bench:
	@bash scripts/bench.sh $(ARGS)

clean:
	rm -rf bin dist .tools
