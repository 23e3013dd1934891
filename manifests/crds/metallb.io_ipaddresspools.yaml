---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ipaddresspools.metallb.io
spec:
  group: metallb.io
  names:
    kind: IPAddressPool
    listKind: IPAddressPoolList
    plural: ipaddresspools
    singular: ipaddresspool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.autoAssign
      name: Auto Assign
      type: boolean
    - jsonPath: .spec.avoidBuggyIPs
      name: Avoid Buggy IPs
      type: boolean
    - jsonPath: .spec.addresses
      name: Addresses
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: IPAddressPool is a set of addresses that LoadBalancer Services
          may be given.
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
            description: Spec says which addresses the pool holds and who may have
              them.
            properties:
              addresses:
                description: |-
                  Addresses are networks (192.0.2.0/24), inclusive ranges (192.0.2.5-192.0.2.9) or
                  single addresses, of either family. They are handed out in this order.
                items:
                  maxLength: 256
                  type: string
                  x-kubernetes-validations:
                  - messageExpression: 'self.contains(''\u2013'') || self.contains(''\u2014'')
                      ? ''use a plain dash: write '' + self.replace(''\u2013'', ''-'').replace(''\u2014'',
                      ''-'') : self.matches(''^ *([0-9]+[.]){3}[0-9]+ *- *[0-9]{1,3}
                      *$'') ? ''give both ends in full: write '' + self.substring(0,
                      self.indexOf(''-'')).trim() + ''-'' + self.substring(0, self.lastIndexOf(''.'')
                      + 1).trim() + self.substring(self.indexOf(''-'') + 1).trim()
                      : self.matches(''^[^-]*[.:][^-]*-[^-]*[.:][^-]*$'') && self.contains(''/'')
                      ? ''a range takes no prefix length: write '' + self.find(''[0-9a-fA-F.:]+'')
                      + ''-'' + self.substring(self.indexOf(''-'')).find(''[0-9a-fA-F.:]+'')
                      : self + '' cannot be read: write a network (192.0.2.0/24),
                      a range within one family (192.0.2.5-192.0.2.9) or one address;
                      kubectl herald check -f FILE names the mistake'''
                    rule: 'self.contains('','') || self.lowerAscii().contains(''::ffff:'')
                      || (self.contains(''-'') ? isIP(self.substring(0, self.indexOf(''-'')).trim())
                      && isIP(self.substring(self.indexOf(''-'') + 1).trim()) && self.substring(0,
                      self.indexOf(''-'')).contains('':'') == self.substring(self.indexOf(''-'')).contains('':'')
                      : isCIDR(self.trim()) || isIP(self.trim()))'
                maxItems: 4096
                minItems: 1
                type: array
              autoAssign:
                default: true
                description: AutoAssign, if false, keeps the pool for Services that
                  name it or pin one of its addresses.
                type: boolean
              avoidBuggyIPs:
                default: false
                description: AvoidBuggyIPs leaves out IPv4 addresses that end in .0
                  or .255.
                type: boolean
              serviceAllocation:
                description: ServiceAllocation limits the pool to some Services, and
                  ranks it above pools that have no such section.
                properties:
                  namespaceSelectors:
                    description: NamespaceSelectors admit each namespace that one
                      of them matches.
                    items:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 1024
                    type: array
                  namespaces:
                    description: Namespaces may use the pool, as may those that namespaceSelectors
                      match.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 10000
                    type: array
                  priority:
                    description: 'Priority orders the pools that fit a Service: the
                      smallest positive number first, and 0 last.'
                    type: integer
                  serviceSelectors:
                    description: ServiceSelectors, if there are any, admit only Services
                      that one of them matches.
                    items:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 1024
                    type: array
                type: object
            required:
            - addresses
            type: object
          status:
            description: Status counts the pool's addresses.
            properties:
              assignedIPv4:
                description: AssignedIPv4 counts the IPv4 addresses in use. A shared
                  address counts once.
                format: int64
                type: integer
              assignedIPv6:
                description: AssignedIPv6 counts the IPv6 addresses in use. A shared
                  address counts once.
                format: int64
                type: integer
              availableIPv4:
                description: AvailableIPv4 counts the free IPv4 addresses.
                format: int64
                type: integer
              availableIPv6:
                description: AvailableIPv6 counts the free IPv6 addresses, up to the
                  largest number that fits.
                format: int64
                type: integer
            required:
            - assignedIPv4
            - assignedIPv6
            - availableIPv4
            - availableIPv6
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
