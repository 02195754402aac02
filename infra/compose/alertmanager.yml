# Alerts show in Alertmanager's own page. To be paged, give this receiver your pager's settings.
route:
  receiver: operators
  group_by: [alertname, link]
  group_wait: 5s
receivers:
  - name: operators
