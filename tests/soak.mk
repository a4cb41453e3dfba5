.PHONY: soak

soak: $(DEV_INSTALLED) ## Run 5,000 seeds of the fault simulation; SEEDS sets how many
	$(BIN)/python -m tests.simulation --seeds $(or $(SEEDS),5000)
