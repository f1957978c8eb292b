apiVersion: v2
name: usher
description: Queues, waiting rooms and locks for many teams, over a Redis or Valkey that you provide
type: application
version: 0.1.0
appVersion: 0.1.0
