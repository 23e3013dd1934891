# A stand-in with the shape of MetalLB's chart: its names, labels, host ports and traps.
# Its programs do nothing, so its webhooks are dead. The test adds templates/crds.yaml.
apiVersion: v2
name: metallb
version: 0.16.1
