---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: communities.metallb.io
spec:
  group: metallb.io
  names:
    kind: Community
    listKind: CommunityList
    plural: communities
    singular: community
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Community gives names to BGP communities, for use in any BGPAdvertisement.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec lists the names.
            properties:
              communities:
                description: Communities are the aliases. A name may be defined once
                  in the whole namespace.
                items:
                  description: CommunityAlias is a name for one community.
                  properties:
                    name:
                      description: Name is what advertisements write.
                      maxLength: 1024
                      type: string
                    value:
                      description: Value is written as 64512:100, as large:64512:1:2,
                        or as a well-known name such as no-export.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: write a community as 64512:100, large:64512:1:2 or
                          a well-known name such as no-export
                        rule: self.matches('^ *([0-9]+:[0-9]+|(?i:large)(:[0-9]+){3}|[A-Za-z][A-Za-z_-]*)
                          *$')
                      - message: each half of a community is at most 65535; for bigger
                          numbers write large:A:B:C
                        rule: '!self.matches(''^[0-9]{1,18}:[0-9]{1,18}$'') || (int(self.substring(0,
                          self.indexOf('':''))) <= 65535 && int(self.substring(self.indexOf('':'')
                          + 1)) <= 65535)'
                  type: object
                maxItems: 1024
                type: array
            type: object
          status:
            description: Status is always empty.
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
