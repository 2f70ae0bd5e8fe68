apiVersion: v2
name: hcloud-cloud-controller-manager
version: 1.35.0
description: A stand-in that reads the values of Hetzner's chart that decide where the controller runs and what it does.
