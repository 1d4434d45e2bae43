module tenure.invalid/tenure

go 1.19
