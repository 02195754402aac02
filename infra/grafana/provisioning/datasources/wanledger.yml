# Needs the plugin grafana-clickhouse-datasource, and a user with the role of sql/reader_role.sql.
apiVersion: 1
datasources:
  - name: wanledger
    uid: wanledger
    type: grafana-clickhouse-datasource
    jsonData:
      host: $CLICKHOUSE_HOST
      port: 8123
      protocol: http
      username: $CLICKHOUSE_READER
      defaultDatabase: wanledger
    secureJsonData:
      password: $CLICKHOUSE_READER_PASSWORD
