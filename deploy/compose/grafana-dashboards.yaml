apiVersion: 1
providers:
  - name: passmill
    type: file
    options:
      path: /etc/dashboards
