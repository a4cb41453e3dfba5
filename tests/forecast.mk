.PHONY: forecast-differential outages agreement

forecast-differential: $(DEV_INSTALLED) ## Hold the forecast to the real controllers on 200 random clusters; SEEDS=FIRST:END
	PODBERTH_FORECAST_SEEDS=$(or $(SEEDS),0:200) $(BIN)/pytest tests/e2e/forecast_differential \
		--ignore tests/e2e/forecast_differential/test_outage.py $(ARGS)

outages: $(DEV_INSTALLED) ## Hold `capacity lose` to 200 random outages on the real controllers; SEEDS=FIRST:END
	PODBERTH_FORECAST_SEEDS=$(or $(SEEDS),0:200) $(BIN)/pytest tests/e2e/forecast_differential/test_outage.py $(ARGS)

agreement: $(DEV_INSTALLED) ## Hold the commands to each other on 200 random clusters; SEEDS=FIRST:END
	PODBERTH_AGREEMENT_SEEDS=$(or $(SEEDS),0:200) $(BIN)/pytest tests/unit/commands/test_agreement.py $(ARGS)
