apiVersion: v2
name: passmill
description: GPU compiler as a service
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
