.PHONY: adversary

adversary: $(DEV_INSTALLED) ## Run dedicate, drain and rebalance under 200 seeds of random faults, and with planted bugs; SEEDS=FIRST:END
	$(BIN)/python -m tests.e2e.adversary $(subst :, ,$(or $(SEEDS),0:200)) $(ARGS)
