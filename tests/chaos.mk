# Runs that are too long for `make test`. ARGS goes to pytest.

KUBE_VERSIONS ?= 1.30 1.34.3
PYTHONS ?= python3.11 python3.13

.PHONY: chaos churn versions

chaos: $(DEV_INSTALLED) ## Kill, pause and cut off podberth and the control plane under load (about 5 minutes)
	$(BIN)/pytest tests/chaos/test_chaos.py $(ARGS)

churn: $(DEV_INSTALLED) ## Let 50,000 pods come and go, and check that memory and sockets level off
	$(BIN)/pytest tests/chaos/test_churn.py $(ARGS)

versions: ## Run the e2e tests on each of KUBE_VERSIONS with each of PYTHONS
	@failed=; for python in $(PYTHONS); do \
	  venv=.venv-$$($$python -c 'import sys; print("%d.%d" % sys.version_info[:2])') || exit; \
	  $(MAKE) --no-print-directory PYTHON=$$python VENV=$$venv $$venv/.installed-dev || exit; \
	  for kube in $(KUBE_VERSIONS); do \
	    echo "Kubernetes $$kube with $$($$venv/bin/python -V)"; \
	    KUBE_BIN= PODBERTH_KUBE_VERSION=$$kube $$venv/bin/pytest -o testpaths=tests/e2e $(ARGS) || failed="$$failed $$kube/$$python"; \
	  done; \
	done; \
	test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }
