---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bfdprofiles.metallb.io
spec:
  group: metallb.io
  names:
    kind: BFDProfile
    listKind: BFDProfileList
    plural: bfdprofiles
    singular: bfdprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.passiveMode
      name: Passive Mode
      type: boolean
    - jsonPath: .spec.transmitInterval
      name: Transmit Interval
      type: integer
    - jsonPath: .spec.receiveInterval
      name: Receive Interval
      type: integer
    - jsonPath: .spec.detectMultiplier
      name: Multiplier
      type: integer
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: BFDProfile holds the settings of the BFD sessions of the BGP
          peers that name it.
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
            description: Spec holds the timers and modes.
            properties:
              detectMultiplier:
                description: DetectMultiplier is how many packets in a row may be
                  lost before the session is down. Unset means 3.
                format: int64
                maximum: 255
                minimum: 2
                type: integer
              echoInterval:
                description: EchoInterval is in milliseconds. It has no effect, as
                  Herald sends no echo packets.
                format: int64
                maximum: 60000
                minimum: 10
                type: integer
              echoMode:
                description: EchoMode is accepted, but the session runs without echo
                  and says so.
                type: boolean
              minimumTtl:
                description: MinimumTTL is the lowest TTL accepted on a multihop session.
                  Unset accepts any.
                format: int64
                maximum: 254
                minimum: 1
                type: integer
              passiveMode:
                description: PassiveMode makes the speaker wait for the router's first
                  packet.
                type: boolean
              receiveInterval:
                description: ReceiveInterval is the shortest gap between packets that
                  the speaker accepts, in milliseconds. Unset means 300.
                format: int64
                maximum: 60000
                minimum: 10
                type: integer
              transmitInterval:
                description: TransmitInterval is the shortest gap between packets
                  that the speaker sends, in milliseconds. Unset means 300.
                format: int64
                maximum: 60000
                minimum: 10
                type: integer
            type: object
          status:
            description: Status is always empty.
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
