IMAGE ?= podberth:0.1.0
BASE_IMAGE ?= python:3.13-slim

.PHONY: image image-test manifests kind kind-test kind-down dashboards

image: ## Build the container image with Docker, as IMAGE
	docker build --build-arg BASE_IMAGE=$(BASE_IMAGE) --tag $(IMAGE) .

image-test: $(DEV_INSTALLED) ## Build the image with debootstrap and buildah, and run it on the sandbox (needs root)
	deploy/build-without-docker.sh localhost/podberth:test
	$(BIN)/pytest tests/e2e/check_image.py

manifests: $(INSTALLED) ## Rewrite deploy/manifests from the chart
	$(BIN)/python -m deploy.render

kind: $(INSTALLED) ## Run podberth on a kind cluster of four nodes (needs Docker)
	@BIN=$(BIN) BASE_IMAGE=$(BASE_IMAGE) deploy/kind/kind.sh up

kind-test: $(DEV_INSTALLED) ## Run the e2e tests that need no sandbox on that cluster; ARGS goes to pytest
	@BIN=$(BIN) deploy/kind/kind.sh test $(ARGS)

dashboards: $(INSTALLED) ## Put Prometheus and Grafana on that cluster, and forward Grafana's port
	@BIN=$(BIN) deploy/kind/kind.sh dashboards

kind-down: $(INSTALLED) ## Delete that cluster
	@BIN=$(BIN) deploy/kind/kind.sh down
