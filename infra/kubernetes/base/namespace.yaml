apiVersion: v1
kind: Namespace
metadata:
  name: oncolatent
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Add an image pull secret here. No pod in this namespace calls the Kubernetes API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oncolatent
automountServiceAccountToken: false
