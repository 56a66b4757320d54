apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: templatereleases.trel.dev
spec:
  group: trel.dev
  names:
    kind: TemplateRelease
    plural: templatereleases
    shortNames:
    - trel
    singular: templaterelease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.objects
      name: Objects
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.sources[0].revision
      name: Source
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A TemplateRelease names sources and values. trel renders them, applies the result and keeps it applied.
        properties:
          spec:
            description: What to render, with which values, and as whom to apply it.
            properties:
              approval:
                description: |-
                  With Manual, each change is published in `status.plan` and waits for the annotation trel.dev/approve.
                  Defaults to Automatic.
                enum:
                - Automatic
                - Manual
                - null
                nullable: true
                type: string
              deletionPolicy:
                description: Whether deleting the release deletes its objects (Delete, the default) or leaves them (Orphan).
                enum:
                - Delete
                - Orphan
                - null
                nullable: true
                type: string
              dependsOn:
                description: |-
                  Releases that must be Ready, and other objects that must be healthy, before a change is applied. A release
                  is deleted only after those that depend on it.
                items:
                  properties:
                    apiVersion:
                      description: With `kind`, names any object. Without them, the dependency is a TemplateRelease.
                      maxLength: 317
                      minLength: 1
                      nullable: true
                      type: string
                    kind:
                      description: The object's kind.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      description: Its name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: |-
                        Its namespace. Defaults to the release's own. Anything but a release in that same namespace is read as the
                        release's ServiceAccount.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set both apiVersion and kind, or neither
                    rule: has(self.apiVersion) == has(self.kind)
                maxItems: 64
                type: array
              drift:
                description: What happens when someone else changes a managed object.
                properties:
                  ignore:
                    description: Fields that are left to others. They are set when an object is created, and never changed after that.
                    items:
                      properties:
                        paths:
                          description: Which fields, such as spec.replicas, spec.containers[name=web].image or metadata.labels["example.com/a"].
                          items:
                            maxLength: 1024
                            minLength: 1
                            type: string
                          maxItems: 128
                          minItems: 1
                          type: array
                        target:
                          default: {}
                          description: Which objects. Without it, all of them.
                          properties:
                            group:
                              description: The API group, which is "" for the core group.
                              nullable: true
                              type: string
                            kind:
                              description: The kind, such as Deployment.
                              nullable: true
                              type: string
                            name:
                              description: The object's name.
                              nullable: true
                              type: string
                            namespace:
                              description: The object's namespace.
                              nullable: true
                              type: string
                          type: object
                      required:
                      - paths
                      type: object
                    maxItems: 128
                    type: array
                  mode:
                    description: |-
                      Correct, the default, undoes drift. Report only sets the Drifted condition, with an Event and a metric.
                      Disabled does neither.
                    enum:
                    - Correct
                    - Report
                    - Disabled
                    - null
                    nullable: true
                    type: string
                type: object
              health:
                description: When a revision counts as healthy, and as failed.
                properties:
                  rules:
                    description: How to judge kinds that have no conditions. A rule replaces what trel would make of that kind.
                    items:
                      properties:
                        group:
                          description: The API group. Without it, the core group.
                          type: string
                        kind:
                          description: The kind that the rule judges.
                          type: string
                        starlark:
                          description: |-
                            Defines health(object), which gets the live object as a dict and returns "Healthy", "Progressing" or
                            "Failed", or a pair of one of those and a message.
                          maxLength: 65536
                          minLength: 1
                          type: string
                      required:
                      - kind
                      - starlark
                      type: object
                    maxItems: 64
                    type: array
                  timeout:
                    description: How long a revision may take to become healthy before it counts as failed. Defaults to "5m".
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]{1,6}(s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least 1s
                      rule: duration(self) >= duration('1s')
                  wait:
                    description: Whether Ready, and pruning, wait for the objects to be healthy. Defaults to true.
                    nullable: true
                    type: boolean
                type: object
              interval:
                description: How often remote sources are checked for a new revision, such as "30s" or "1h30m". Defaults to "1m".
                maxLength: 32
                nullable: true
                pattern: ^([0-9]{1,6}(s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: duration(self) >= duration('1s')
              onFailure:
                description: |-
                  Halt, the default, leaves a failed revision as it is. Rollback returns to the last healthy one, and does not
                  try the failed one again until its inputs change.
                enum:
                - Halt
                - Rollback
                - null
                nullable: true
                type: string
              prune:
                description: What happens to objects that leave the render.
                properties:
                  enabled:
                    description: |-
                      Whether objects that leave the render are deleted. If not, they stay and are no longer managed.
                      Defaults to true.
                    nullable: true
                    type: boolean
                  order:
                    description: |-
                      AfterHealthy, the default, deletes once the new revision is healthy. BeforeApply deletes first, for when a
                      new object needs what an old one holds, such as a nodePort.
                    enum:
                    - AfterHealthy
                    - BeforeApply
                    - null
                    nullable: true
                    type: string
                type: object
              serviceAccountName:
                description: |-
                  The ServiceAccount, in the release's namespace, as which inputs are read and objects are written.
                  It must exist. Defaults to "default".
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              sources:
                description: Where the files come from. Each source is rendered by itself, and the release is the objects of all of them.
                items:
                  description: A folder of files, and how to render it.
                  properties:
                    configMap:
                      description: 'Takes the files from a ConfigMap: each key is a file. A change to it takes effect at once.'
                      nullable: true
                      properties:
                        name:
                          description: The ConfigMap's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    git:
                      description: Takes the files from a git repository.
                      nullable: true
                      properties:
                        branch:
                          description: Follows this branch, which is checked every `interval`.
                          maxLength: 255
                          minLength: 1
                          nullable: true
                          type: string
                        commit:
                          description: Stays on this commit, given by its full hash.
                          nullable: true
                          pattern: ^[0-9a-f]{40}$
                          type: string
                        tag:
                          description: Follows this tag, which is checked every `interval`.
                          maxLength: 255
                          minLength: 1
                          nullable: true
                          type: string
                        url:
                          description: The repository's address, starting with https://, http:// or git://.
                          maxLength: 2048
                          pattern: ^(https?|git)://[^\s]+$
                          type: string
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: set only one of branch, tag and commit
                        rule: '(has(self.branch) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.commit) ? 1 : 0) <= 1'
                    inline:
                      additionalProperties:
                        type: string
                      description: Files by their path in the source. They are the whole source, or are laid over the fetched files.
                      nullable: true
                      type: object
                    name:
                      description: Unique in the release. The source's files land in a folder of this name, which is how errors refer to them.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    path:
                      description: The folder or file to render, relative to the source's root. Defaults to ".".
                      maxLength: 1024
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without '..'
                        rule: '!self.startsWith(''/'') && !(''/'' + self + ''/'').contains(''/../'')'
                    renderer:
                      description: |-
                        How the files become objects. Auto, the default, picks Kustomize if there is a kustomization file at `path`,
                        and Ytt otherwise. Plain reads YAML and JSON and ignores template annotations. None renders nothing: the
                        files are there for other sources to use.
                      enum:
                      - Auto
                      - Ytt
                      - Kustomize
                      - Plain
                      - None
                      - null
                      nullable: true
                      type: string
                    values:
                      description: |-
                        This source's own values, merged over those of its `valuesFrom`. A source with values of its own gets none
                        of the release's, except those that `valuesPath` selects.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    valuesFrom:
                      description: |-
                        This source's own values from ConfigMaps and Secrets, merged in order. A source with values of its own gets
                        none of the release's, except those that `valuesPath` selects.
                      items:
                        description: Values from one key of a ConfigMap or Secret.
                        properties:
                          configMap:
                            description: Reads a key of a ConfigMap.
                            nullable: true
                            properties:
                              key:
                                description: The key to read. Defaults to "values.yaml".
                                maxLength: 253
                                nullable: true
                                pattern: ^[-._a-zA-Z0-9]+$
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              namespace:
                                description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                maxLength: 63
                                nullable: true
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          secret:
                            description: Reads a key of a Secret. Its values are hidden in errors and warnings.
                            nullable: true
                            properties:
                              key:
                                description: The key to read. Defaults to "values.yaml".
                                maxLength: 253
                                nullable: true
                                pattern: ^[-._a-zA-Z0-9]+$
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              namespace:
                                description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                maxLength: 63
                                nullable: true
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          toPath:
                            description: |-
                              Puts the key's content, as one string, at this path of the values, such as "db.password". Without it, the
                              content is read as a YAML or JSON map of values.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of configMap and secret
                          rule: has(self.configMap) != has(self.secret)
                      maxItems: 64
                      type: array
                    valuesPath:
                      description: Gives this source only the part of the release's values at this path, such as "cache" or "apps.shop".
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set git, configMap or inline
                    rule: has(self.git) || has(self.configMap) || has(self.inline)
                  - message: set only one of git and configMap
                    rule: '!(has(self.git) && has(self.configMap))'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: Stops rendering, applying, pruning and drift repair until it is set back. Deleting the release still works.
                type: boolean
              targetNamespace:
                description: The namespace of rendered objects that name none. Defaults to the release's own.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              values:
                description: Values for the templates, merged over those of `valuesFrom`. Maps are merged; anything else is replaced.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: Values from ConfigMaps and Secrets, merged in order. A change to one of them takes effect at once.
                items:
                  description: Values from one key of a ConfigMap or Secret.
                  properties:
                    configMap:
                      description: Reads a key of a ConfigMap.
                      nullable: true
                      properties:
                        key:
                          description: The key to read. Defaults to "values.yaml".
                          maxLength: 253
                          nullable: true
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    secret:
                      description: Reads a key of a Secret. Its values are hidden in errors and warnings.
                      nullable: true
                      properties:
                        key:
                          description: The key to read. Defaults to "values.yaml".
                          maxLength: 253
                          nullable: true
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    toPath:
                      description: |-
                        Puts the key's content, as one string, at this path of the values, such as "db.password". Without it, the
                        content is read as a YAML or JSON map of values.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of configMap and secret
                    rule: has(self.configMap) != has(self.secret)
                maxItems: 64
                type: array
            required:
            - sources
            type: object
          status:
            description: What the operator last saw and did.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled, as kstatus defines them, and Drifted.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
              digest:
                description: A keyed digest of that revision's objects.
                nullable: true
                type: string
              history:
                description: The revisions that are kept, newest first.
                items:
                  properties:
                    created:
                      description: When it was made.
                      format: date-time
                      type: string
                    digest:
                      description: A keyed digest of its objects. A rollback has the digest of the revision that it returned to.
                      type: string
                    occasion:
                      description: 'Why it was made: Install, Upgrade, Rollback or Recovery.'
                      type: string
                    outcome:
                      description: Pending, Healthy, Failed, or Superseded if another came before that was decided.
                      type: string
                    revision:
                      description: Its number.
                      format: int64
                      type: integer
                  required:
                  - created
                  - digest
                  - occasion
                  - outcome
                  - revision
                  type: object
                type: array
              lastHandledReconcile:
                description: The value of the annotation trel.dev/reconcile that was last acted on.
                nullable: true
                type: string
              objects:
                description: How many objects it has.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes. It is -1 until the operator has seen the release.
                format: int64
                nullable: true
                type: integer
              plan:
                description: A change that waits for the annotation trel.dev/approve.
                nullable: true
                properties:
                  changes:
                    description: Objects that would change, with their fields. Values are masked if a Secret went into the render.
                    items:
                      type: string
                    type: array
                  creates:
                    description: Objects that would be created, and hooks that would run.
                    items:
                      type: string
                    type: array
                  deletes:
                    description: Objects that would be deleted.
                    items:
                      type: string
                    type: array
                  id:
                    description: Set the annotation trel.dev/approve to this to let the change through. It works once.
                    type: string
                  restarts:
                    description: Workloads whose pods would be replaced.
                    items:
                      type: string
                    type: array
                  summary:
                    description: The counts, which are complete even where a list is cut short.
                    type: string
                required:
                - id
                - summary
                type: object
              revision:
                description: The number of the revision that is being kept applied.
                format: int64
                nullable: true
                type: integer
              sources:
                description: The version of each source that it was rendered from.
                items:
                  properties:
                    name:
                      description: The source's name in the spec.
                      type: string
                    revision:
                      description: A commit, after its branch or tag, or a digest of the files.
                      type: string
                  required:
                  - name
                  - revision
                  type: object
                type: array
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        title: TemplateRelease
        type: object
    served: true
    storage: true
    subresources:
      status: {}
