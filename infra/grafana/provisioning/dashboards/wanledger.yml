apiVersion: 1
providers:
  - name: wanledger
    folder: wanledger
    options:
      path: /etc/grafana/dashboards
