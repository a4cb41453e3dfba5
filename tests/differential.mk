.PHONY: differential

differential: $(DEV_INSTALLED) ## Compare decisions with the real kube-scheduler on many random clusters; SEEDS=FIRST:END
	PODBERTH_SEEDS=$(or $(SEEDS),0:100) $(BIN)/pytest tests/e2e/differential $(ARGS)
