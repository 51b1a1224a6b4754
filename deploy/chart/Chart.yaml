apiVersion: v2
name: optio
description: Run AI agents as durable tasks on Temporal
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
