apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: blocks.countersign.dev
spec:
  group: countersign.dev
  names:
    categories:
    - countersign
    kind: Block
    plural: blocks
    singular: block
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tool
      name: Tool
      type: string
    - jsonPath: .status.by
      name: By
      type: string
    - jsonPath: .spec.reason
      name: Why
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
        description: >-
          Stops one tool at every customer, in every package, within seconds. Deleting it
          brings the tool back.
        properties:
          spec:
            description: What is stopped, and why.
            properties:
              reason:
                description: Why, for the history.
                maxLength: 2048
                minLength: 1
                type: string
              tool:
                description: The tool's name, as agents see it. A Capability's name also works.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - reason
            - tool
            type: object
          status:
            default:
              observedGeneration: -1
            description: What every kind's status has, as kstatus reads it.
            nullable: true
            properties:
              by:
                description: Who decided.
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
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              unconfirmed:
                description: "The customers whom it has missed: the first 1,000."
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: Block
        type: object
    served: true
    storage: true
    subresources:
      status: {}
