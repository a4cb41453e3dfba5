# A small Prometheus and Grafana for trying podberth out: no login, and nothing kept. See `make dashboards`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: podberth
resources:
  - prometheus.yaml
  - grafana.yaml
configMapGenerator:
  - name: prometheus
    files: [prometheus-config.yaml, ../chart/files/alerts.yaml]
  - name: grafana
    files: [grafana-datasources.yaml, grafana-dashboards.yaml, ../chart/files/dashboard.json]
