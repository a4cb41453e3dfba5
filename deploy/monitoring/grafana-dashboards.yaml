apiVersion: 1
providers:
  - name: podberth
    type: file
    options: {path: /etc/dashboards}
