module tenure.invalid/examples

go 1.19

require tenure.invalid/tenure v0.0.0

replace tenure.invalid/tenure => ../sdk/go
