apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: packages.countersign.dev
spec:
  group: countersign.dev
  names:
    categories:
    - countersign
    kind: Package
    plural: packages
    shortNames:
    - pkg
    singular: package
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.tools
      name: Tools
      type: integer
    - jsonPath: .status.customers
      name: Customers
      type: integer
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A version of the product. Creating it is publishing: it freezes once its capabilities are approved, and then never changes."
        properties:
          spec:
            description: What is published. It cannot change.
            properties:
              capabilities:
                description: The Capabilities' names.
                items:
                  maxLength: 253
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              digest:
                description: The digest that it must have. Nothing else can then freeze under this name.
                maxLength: 71
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              from:
                description: Freezes from a bundle that `countersign export` wrote and a trusted key sealed.
                nullable: true
                properties:
                  configMapRef:
                    description: A ConfigMap that holds the file.
                    nullable: true
                    properties:
                      key:
                        description: A key of its `data` or `binaryData`.
                        maxLength: 253
                        type: string
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  url:
                    description: An http or https URL.
                    maxLength: 2048
                    nullable: true
                    pattern: ^https?://[^/?#@ ]+([/?][^ ]*)?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of url and configMapRef
                  rule: has(self.url) != has(self.configMapRef)
              proof:
                description: |-
                  The address of the signed decisions behind it, from which a fresh namespace rebuilds it.
                  `countersign publish --dir` sets it.
                maxLength: 71
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              signature:
                description: The publisher's signature.
                nullable: true
                properties:
                  sshsig:
                    description: The output of `ssh-keygen -Y sign -n countersign.dev`.
                    maxLength: 8192
                    type: string
                  time:
                    description: When it was signed, in RFC 3339.
                    maxLength: 64
                    type: string
                required:
                - sshsig
                - time
                type: object
              version:
                description: A semantic version such as 1.2.0. In one product it only ever means one digest.
                maxLength: 128
                pattern: >-
                  ^(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                type: string
            required:
            - version
            type: object
            x-kubernetes-validations:
            - message: a Package is immutable; publish another version
              rule: self == oldSelf
            - message: give capabilities, or a bundle in from
              rule: has(self.from) || (has(self.capabilities) && size(self.capabilities) > 0)
          status:
            default:
              observedGeneration: -1
            description: What every kind's status has, as kstatus reads it.
            nullable: true
            properties:
              checkedStorage:
                description: The versions of its ConfigMaps when they were last checked against its digest.
                nullable: true
                type: string
              conditions:
                description: "`Ready`, and while it is not, either `Reconciling` or `Stalled`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              customers:
                description: How many Installations name it or still serve it.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              digest:
                description: The hash of what it serves.
                maxLength: 71
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              publishedBy:
                description: Who published it.
                nullable: true
                type: string
              risks:
                description: Its tools by risk.
                nullable: true
                properties:
                  destructive:
                    description: Those after which something is gone or no longer works.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  read:
                    description: Those that only look.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  write:
                    description: Those that add or alter.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - destructive
                - read
                - write
                type: object
              tools:
                description: How many tools it holds.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Package
        type: object
    served: true
    storage: true
    subresources:
      status: {}
