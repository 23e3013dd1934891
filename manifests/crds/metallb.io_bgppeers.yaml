---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgppeers.metallb.io
spec:
  group: metallb.io
  names:
    kind: BGPPeer
    listKind: BGPPeerList
    plural: bgppeers
    singular: bgppeer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: string
    deprecated: true
    deprecationWarning: metallb.io/v1beta1 BGPPeer is deprecated, and a write through
      it drops the fields that only v1beta2 has, such as passwordSecret; change apiVersion
      to metallb.io/v1beta2
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          BGPPeer is a router that speakers open BGP sessions with. This version is deprecated:
          a write through it drops the fields that only v1beta2 has.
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
            description: Spec describes the router and the session.
            properties:
              bfdProfile:
                description: BFDProfile names the BFDProfile of a BFD session with
                  the router. Unset, there is none.
                maxLength: 1024
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop says that an eBGP router is more than one
                  hop away, which makes BFD multihop.
                type: boolean
              holdTime:
                description: |-
                  HoldTime is how long the session survives silence, such as 90s: 0s (for ever) or at least 3s.
                  Unset, it is three times keepaliveTime if that is set.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: 'write 0s, or at least 3s, with its unit: for example 90s'
                  rule: self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && (duration(self) < duration('1s') || duration(self) >= duration('3s'))
              keepaliveTime:
                description: KeepaliveTime is the gap between keepalive messages,
                  such as 30s. Unset, it is a third of the hold time.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: 'write a time with its unit: for example 30s'
                  rule: self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
              myASN:
                description: MyASN is the speakers' AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              nodeSelectors:
                description: NodeSelectors, if there are any, open the session only
                  on the nodes that one of them matches.
                items:
                  description: NodeSelector selects nodes by their labels.
                  properties:
                    matchExpressions:
                      description: MatchExpressions are tests that a node must all
                        pass.
                      items:
                        description: MatchExpression is a test of one label.
                        properties:
                          key:
                            description: Key is the label's key.
                            type: string
                          operator:
                            description: Operator is In or NotIn.
                            type: string
                          values:
                            description: Values are what the label's value is compared
                              with.
                            items:
                              type: string
                            minItems: 1
                            type: array
                        required:
                        - key
                        - operator
                        - values
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: MatchLabels are labels that a node must all have.
                      type: object
                  type: object
                maxItems: 1024
                type: array
              password:
                description: Password is the TCP MD5 key, of at most 80 bytes.
                maxLength: 1024
                type: string
              peerASN:
                description: PeerASN is the router's AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              peerAddress:
                description: PeerAddress is the router's IP address.
                maxLength: 128
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: write an IP address, such as 192.0.2.1
                  rule: 'size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains(''::ffff:'')
                    || (isCIDR(self.trim()) && self.trim().endsWith(self.contains('':'')
                    ? ''/128'' : ''/32''))'
              peerPort:
                description: PeerPort is the router's TCP port. Unset or 0 means 179.
                format: int32
                maximum: 16384
                minimum: 0
                type: integer
              routerID:
                description: RouterID is the BGP identifier, written as an IPv4 address.
                  Unset, each node derives its own.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write an IP address, such as 192.0.2.1
                  rule: 'size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains(''::ffff:'')
                    || (isCIDR(self.trim()) && self.trim().endsWith(self.contains('':'')
                    ? ''/128'' : ''/32''))'
              sourceAddress:
                description: SourceAddress is the local end of the connection. Unset,
                  the kernel chooses.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write an IP address, such as 192.0.2.1
                  rule: 'size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains(''::ffff:'')
                    || (isCIDR(self.trim()) && self.trim().endsWith(self.contains('':'')
                    ? ''/128'' : ''/32''))'
            required:
            - myASN
            - peerASN
            - peerAddress
            type: object
            x-kubernetes-validations:
            - message: keepaliveTime may not exceed holdTime; a third of it is usual
              rule: '!has(self.holdTime) || !has(self.keepaliveTime) || duration(self.keepaliveTime)
                <= duration(self.holdTime)'
            - message: ebgpMultiHop is for eBGP, but myASN equals peerASN; remove
                ebgpMultiHop
              rule: '!has(self.ebgpMultiHop) || !self.ebgpMultiHop || self.myASN !=
                self.peerASN'
          status:
            description: Status is always empty.
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: BGPPeer is a router that speakers open BGP sessions with.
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
            description: Spec describes the router and the session.
            properties:
              bfdProfile:
                description: BFDProfile names the BFDProfile of a BFD session with
                  the router. Unset, there is none.
                maxLength: 1024
                type: string
              connectTime:
                description: ConnectTime is the gap between attempts to connect, in
                  whole seconds, such as 10s.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write whole seconds from 1s to 65535s
                  rule: self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) >= duration('1s') && duration(self) <= duration('65535s')
                    && duration(self).getMilliseconds() % 1000 == 0
              disableMP:
                default: false
                description: DisableMP has no effect. It is accepted for the sake
                  of older files.
                type: boolean
              dualStackAddressFamily:
                default: false
                description: DualStackAddressFamily sends routes of both families
                  on this one session.
                type: boolean
              dynamicASN:
                description: DynamicASN accepts a router in the speakers' own AS (internal)
                  or in any other (external).
                enum:
                - internal
                - external
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop says that an eBGP router is more than one
                  hop away, which makes BFD multihop.
                type: boolean
              enableGracefulRestart:
                description: EnableGracefulRestart asks the router to keep the routes
                  while a speaker restarts. It cannot be changed.
                type: boolean
                x-kubernetes-validations:
                - message: enableGracefulRestart cannot be changed; delete the BGPPeer
                    and create it again
                  rule: self == oldSelf
              holdTime:
                description: |-
                  HoldTime is how long the session survives silence, such as 90s: 0s (for ever) or at least 3s.
                  Unset, it is three times keepaliveTime if that is set.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: 'write 0s, or at least 3s, with its unit: for example 90s'
                  rule: self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && (duration(self) < duration('1s') || duration(self) >= duration('3s'))
              interface:
                description: Interface names the link of a link-local peerAddress.
                  Without peerAddress, the router is found on that link.
                maxLength: 1024
                type: string
              keepaliveTime:
                description: KeepaliveTime is the gap between keepalive messages,
                  such as 30s. Unset, it is a third of the hold time.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: 'write a time with its unit: for example 30s'
                  rule: self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
              localASN:
                description: LocalASN is shown to this router in place of myASN.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              myASN:
                description: MyASN is the speakers' AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              nodeSelectors:
                description: NodeSelectors, if there are any, open the session only
                  on the nodes that one of them matches.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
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
              password:
                description: Password is the TCP MD5 key, of at most 80 bytes.
                maxLength: 1024
                type: string
              passwordSecret:
                description: |-
                  PasswordSecret names a Secret of type kubernetes.io/basic-auth, in Herald's namespace,
                  whose key "password" holds the TCP MD5 key. It excludes password.
                properties:
                  name:
                    description: name is unique within a namespace to reference a
                      secret resource.
                    type: string
                  namespace:
                    description: namespace defines the space within which the secret
                      name must be unique.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              peerASN:
                description: PeerASN is the router's AS number. Set either this or
                  dynamicASN.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              peerAddress:
                description: PeerAddress is the router's IP address. A link-local
                  one needs its link, as in fe80::1%eth1 or in interface.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write an IP address, such as 192.0.2.1
                  rule: 'size(self) == 0 || isIP(self.trim()) || self.trim().matches(''^[fF][eE]80:[0-9a-fA-F:]+%.+$'')
                    || self.lowerAscii().contains(''::ffff:'') || (isCIDR(self.trim())
                    && self.trim().endsWith(self.contains('':'') ? ''/128'' : ''/32''))'
              peerPort:
                default: 179
                description: PeerPort is the router's TCP port.
                format: int32
                maximum: 16384
                minimum: 1
                type: integer
              routerID:
                description: RouterID is the BGP identifier, written as an IPv4 address.
                  Unset, each node derives its own.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write an IP address, such as 192.0.2.1
                  rule: 'size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains(''::ffff:'')
                    || (isCIDR(self.trim()) && self.trim().endsWith(self.contains('':'')
                    ? ''/128'' : ''/32''))'
              sourceAddress:
                description: SourceAddress is the local end of the connection. Unset,
                  the kernel chooses.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write an IP address, such as 192.0.2.1
                  rule: 'size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains(''::ffff:'')
                    || (isCIDR(self.trim()) && self.trim().endsWith(self.contains('':'')
                    ? ''/128'' : ''/32''))'
              vrf:
                description: VRF names the VRF device of the node that carries the
                  session.
                maxLength: 1024
                type: string
            required:
            - myASN
            type: object
            x-kubernetes-validations:
            - message: keepaliveTime may not exceed holdTime; a third of it is usual
              rule: '!has(self.holdTime) || !has(self.keepaliveTime) || duration(self.keepaliveTime)
                <= duration(self.holdTime)'
            - message: set exactly one of peerASN and dynamicASN
              rule: (has(self.peerASN) && self.peerASN != 0) != (has(self.dynamicASN)
                && size(self.dynamicASN) > 0)
            - message: set exactly one of peerAddress and interface; only a link-local
                peerAddress takes both
              rule: (has(self.peerAddress) && size(self.peerAddress) > 0) != (has(self.interface)
                && size(self.interface) > 0) || (has(self.peerAddress) && self.peerAddress.trim().lowerAscii().startsWith('fe80:'))
            - message: ebgpMultiHop is for eBGP, but myASN equals peerASN; remove
                ebgpMultiHop
              rule: '!has(self.ebgpMultiHop) || !self.ebgpMultiHop || !has(self.peerASN)
                || has(self.localASN) || self.myASN != self.peerASN'
          status:
            description: Status is always empty.
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
