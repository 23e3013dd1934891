# A pool and a layer 2 advertisement, installed with the release: helm install … --wait --values example-values.yaml
ipAddressPools:
  - name: lan
    spec:
      addresses:
        - 10.1.128.10-10.1.128.250
        - fd00:1::1:10-fd00:1::1:250
l2Advertisements:
  - name: lan
    spec:
      ipAddressPools: [lan]
