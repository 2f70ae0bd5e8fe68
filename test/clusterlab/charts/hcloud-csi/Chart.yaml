apiVersion: v2
name: hcloud-csi
version: 2.22.1
description: A stand-in for Hetzner's chart. It checks the token and makes no volume.
