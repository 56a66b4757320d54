apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: templatereleasesets.trel.dev
spec:
  group: trel.dev
  names:
    kind: TemplateReleaseSet
    plural: templatereleasesets
    shortNames:
    - trelset
    singular: templatereleaseset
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
    - jsonPath: .status.wave
      name: Wave
      type: string
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .status.ready
      name: Healthy
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A TemplateReleaseSet keeps one TemplateRelease for each matching namespace or cluster, and changes them in waves.
        properties:
          spec:
            description: Which namespaces or clusters get a release, what it is, and how a change reaches them.
            properties:
              clusterSelector:
                description: The other clusters that get a release, by the labels of their Secrets in the set's namespace. With `namespaceSelector` too, each matching namespace of each of them gets one.
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that it must have, with these values.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must ask for a label, or every Secret would be taken for a cluster
                  rule: has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && self.matchExpressions.exists(it, it.operator in ['In', 'Exists'])
              clusterValues:
                description: Values for some of the clusters, merged in order. They come before `namespaceValues`.
                items:
                  properties:
                    selector:
                      description: Which namespaces or clusters get these values.
                      properties:
                        matchExpressions:
                          description: Further requirements, all of which must hold.
                          items:
                            properties:
                              key:
                                description: The label.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values, and Exists and DoesNotExist take none
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 32
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that it must have, with these values.
                          type: object
                      type: object
                    values:
                      description: Merged over those of `valuesFrom`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    valuesFrom:
                      description: Values from ConfigMaps and Secrets, merged in order.
                      items:
                        description: Values from one key of a ConfigMap or Secret, or from a file of a source.
                        properties:
                          configMap:
                            description: Reads a key of a ConfigMap.
                            properties:
                              key:
                                description: The key to read. Defaults to "values.yaml".
                                maxLength: 253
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
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          file:
                            description: Reads a file of one of the release's sources.
                            properties:
                              path:
                                description: The path from the source's root.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              source:
                                description: The source's name.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - path
                            - source
                            type: object
                          helmSet:
                            description: Sets this path to the content as `helm --set PATH=CONTENT` does, so `false` is a boolean and `{a,b}` a list. Quotes around the content make it a string. It applies after all other values, and can reach into their lists.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          literal:
                            description: With `helmSet`, takes the content as one string, exactly as it is.
                            type: boolean
                          optional:
                            description: Skips the entry while its object, key or file is missing.
                            type: boolean
                          secret:
                            description: Reads a key of a Secret. Its values are hidden in errors and warnings.
                            properties:
                              key:
                                description: The key to read. Defaults to "values.yaml".
                                maxLength: 253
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
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          toPath:
                            description: Puts the content, as one string, at this path of the values, such as "db.password". Without it, the content is read as a YAML or JSON map of values.
                            maxLength: 1024
                            minLength: 1
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of configMap, secret and file
                          rule: '(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) + (has(self.file) ? 1 : 0) == 1'
                        - message: set only one of toPath and helmSet
                          rule: '!has(self.toPath) || !has(self.helmSet)'
                        - message: literal needs helmSet
                          rule: '!has(self.literal) || !self.literal || has(self.helmSet)'
                      maxItems: 16
                      type: array
                  required:
                  - selector
                  type: object
                maxItems: 64
                type: array
              namespaceSelector:
                description: The namespaces that get a release. An empty selector matches all. A change to it takes effect at once.
                properties:
                  matchExpressions:
                    description: Further requirements, all of which must hold.
                    items:
                      properties:
                        key:
                          description: The label.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that it must have, with these values.
                    type: object
                type: object
              namespaceValues:
                description: Values for some of the namespaces. Each entry that matches is merged over the template's values, in order.
                items:
                  properties:
                    selector:
                      description: Which namespaces or clusters get these values.
                      properties:
                        matchExpressions:
                          description: Further requirements, all of which must hold.
                          items:
                            properties:
                              key:
                                description: The label.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values, and Exists and DoesNotExist take none
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 32
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that it must have, with these values.
                          type: object
                      type: object
                    values:
                      description: Merged over those of `valuesFrom`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    valuesFrom:
                      description: Values from ConfigMaps and Secrets, merged in order.
                      items:
                        description: Values from one key of a ConfigMap or Secret, or from a file of a source.
                        properties:
                          configMap:
                            description: Reads a key of a ConfigMap.
                            properties:
                              key:
                                description: The key to read. Defaults to "values.yaml".
                                maxLength: 253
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
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          file:
                            description: Reads a file of one of the release's sources.
                            properties:
                              path:
                                description: The path from the source's root.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              source:
                                description: The source's name.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - path
                            - source
                            type: object
                          helmSet:
                            description: Sets this path to the content as `helm --set PATH=CONTENT` does, so `false` is a boolean and `{a,b}` a list. Quotes around the content make it a string. It applies after all other values, and can reach into their lists.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          literal:
                            description: With `helmSet`, takes the content as one string, exactly as it is.
                            type: boolean
                          optional:
                            description: Skips the entry while its object, key or file is missing.
                            type: boolean
                          secret:
                            description: Reads a key of a Secret. Its values are hidden in errors and warnings.
                            properties:
                              key:
                                description: The key to read. Defaults to "values.yaml".
                                maxLength: 253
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
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          toPath:
                            description: Puts the content, as one string, at this path of the values, such as "db.password". Without it, the content is read as a YAML or JSON map of values.
                            maxLength: 1024
                            minLength: 1
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of configMap, secret and file
                          rule: '(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) + (has(self.file) ? 1 : 0) == 1'
                        - message: set only one of toPath and helmSet
                          rule: '!has(self.toPath) || !has(self.helmSet)'
                        - message: literal needs helmSet
                          rule: '!has(self.literal) || !self.literal || has(self.helmSet)'
                      maxItems: 16
                      type: array
                  required:
                  - selector
                  type: object
                maxItems: 64
                type: array
              notify:
                description: Who is told how the rollout goes as a whole, and where the status of its commits goes.
                items:
                  properties:
                    address:
                      description: An address that is no secret. That of the Secret wins.
                      maxLength: 2048
                      pattern: ^https?://
                      type: string
                    channel:
                      description: 'For Slack with a bot''s token: the channel.'
                      maxLength: 253
                      minLength: 1
                      type: string
                    events:
                      description: Which messages it gets. Defaults to Failed, Recovered, AwaitingApproval and RolledBack.
                      items:
                        enum:
                        - Started
                        - Succeeded
                        - Failed
                        - Recovered
                        - AwaitingApproval
                        - RolledBack
                        - Drifted
                        type: string
                      maxItems: 7
                      type: array
                    format:
                      description: Slack, Teams, Discord or CloudEvents for messages. GitHub, GitLab or Gitea for the status of commits.
                      enum:
                      - Slack
                      - Teams
                      - Discord
                      - CloudEvents
                      - GitHub
                      - GitLab
                      - Gitea
                      type: string
                    secretName:
                      description: A Secret with `address`, `token` or both, and perhaps `ca.crt`. It is read as the release's ServiceAccount.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - format
                  type: object
                  x-kubernetes-validations:
                  - message: set secretName, address or both
                    rule: has(self.secretName) || has(self.address)
                maxItems: 8
                type: array
              overrides:
                description: Lets each namespace set some values for itself, in a ConfigMap.
                properties:
                  configMap:
                    description: The ConfigMap that is looked for in each namespace. A namespace need not have it.
                    properties:
                      key:
                        description: The key that holds a YAML or JSON map of values. Defaults to "values.yaml".
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  paths:
                    description: The values that it may set, such as "quota.pods". A path allows everything below it too. Any other value fails that namespace's release.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 128
                    minItems: 1
                    type: array
                required:
                - configMap
                - paths
                type: object
              rollout:
                description: How a new revision reaches the namespaces. Without it, all of them change at once.
                properties:
                  onFailure:
                    description: Halt, the default, stops the rollout at the first failure. Rollback also returns the namespaces that were changed to the last good revision.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  waves:
                    description: In order. A namespace joins the first wave that matches it, and the rest go last, all at once.
                    items:
                      properties:
                        approval:
                          description: With Manual, the wave begins only once the set has the annotation trel.dev/approve, with the id in `status.plan`. Defaults to Automatic.
                          enum:
                          - Automatic
                          - Manual
                          type: string
                        clusterSelector:
                          description: Its clusters, by the labels of their Secrets. With both selectors, both must match.
                          properties:
                            matchExpressions:
                              description: Further requirements, all of which must hold.
                              items:
                                properties:
                                  key:
                                    description: The label.
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values, and Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              maxItems: 32
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that it must have, with these values.
                              type: object
                          type: object
                        maxConcurrent:
                          description: 'How many of its namespaces may be changing at once: a count, or a percentage of the wave such as "10%", which is rounded down, but not below 1. Defaults to all.'
                          maximum: 1000000.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        name:
                          description: A name for the status and for messages.
                          maxLength: 63
                          minLength: 1
                          type: string
                        selector:
                          description: Its namespaces. Without it, all that no earlier wave has.
                          properties:
                            matchExpressions:
                              description: Further requirements, all of which must hold.
                              items:
                                properties:
                                  key:
                                    description: The label.
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values, and Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              maxItems: 32
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that it must have, with these values.
                              type: object
                          type: object
                        soak:
                          description: How long all its namespaces must stay healthy before the next wave begins, such as "10m".
                          maxLength: 32
                          pattern: ^([0-9]{1,6}(s|m|h))+$
                          type: string
                      type: object
                    maxItems: 32
                    type: array
                type: object
              suspend:
                description: 'Pauses the rollout: no release is moved to another revision or removed until it is set back. The releases go on repairing drift, and a new namespace still gets the last good revision.'
                type: boolean
              template:
                description: The release that each namespace or cluster gets.
                properties:
                  metadata:
                    description: Labels and annotations for the releases themselves.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each release.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for each release.
                        type: object
                    type: object
                  spec:
                    description: A TemplateRelease's spec, without what the set fills in. Its ServiceAccount must be allowed to list namespaces or, for `clusterSelector`, to list and get the Secrets of the set's namespace.
                    properties:
                      approval:
                        description: With Manual, each change is published in `status.plan` and waits for the annotation trel.dev/approve. Defaults to Automatic.
                        enum:
                        - Automatic
                        - Manual
                        type: string
                      argoHooks:
                        description: Whether Argo CD's hook and sync-wave annotations count. By default they get a warning.
                        type: boolean
                      checksums:
                        description: Which workloads restart when the config that they read changes.
                        properties:
                          enabled:
                            description: Whether workloads get the annotation trel.dev/config-checksum. Defaults to true.
                            type: boolean
                          external:
                            description: Whether ConfigMaps and Secrets outside the release count too, and are watched. Defaults to true.
                            type: boolean
                          workloads:
                            description: Custom kinds that hold a pod template, and its path, such as "spec.template". Their references are followed and policies check them too.
                            items:
                              description: A field of every object of a kind.
                              properties:
                                group:
                                  description: The API group. Defaults to the core group.
                                  type: string
                                kind:
                                  description: The kind.
                                  type: string
                                path:
                                  description: The path, such as "spec.targets[].secret".
                                  type: string
                              required:
                              - kind
                              - path
                              type: object
                            maxItems: 64
                            type: array
                        type: object
                      cluster:
                        description: The cluster that the objects go to. Defaults to the one that the release is in.
                        properties:
                          key:
                            description: The key with the kubeconfig. Defaults to the first there is of "value", "value.yaml" and "kubeconfig".
                            maxLength: 253
                            minLength: 1
                            type: string
                          secretName:
                            description: A Secret in the release's namespace, with a kubeconfig or in the form of an Argo CD cluster. It is read as the release's ServiceAccount. It is required, except in a set's template, where the set fills it in.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          serviceAccount:
                            description: A ServiceAccount of that cluster to impersonate. By default the credentials act as themselves.
                            properties:
                              name:
                                description: Its name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              namespace:
                                description: Its namespace, in that cluster.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            - namespace
                            type: object
                        type: object
                      createNamespace:
                        description: Creates the target namespace if it is missing. It is never changed or deleted.
                        type: boolean
                      decryption:
                        description: 'Decrypts the files and values that were encrypted with SOPS, with the keys in this Secret: age identities, OpenPGP keys, or credentials for Vault, AWS KMS, GCP KMS or Azure Key Vault.'
                        properties:
                          secretName:
                            description: The Secret's name. The release's ServiceAccount must be allowed to read it.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - secretName
                        type: object
                      deletionPolicy:
                        description: Whether deleting the release deletes its objects (Delete, the default) or leaves them (Orphan).
                        enum:
                        - Delete
                        - Orphan
                        type: string
                      dependsOn:
                        description: Releases that must be Ready, and other objects that must be healthy, before a change is applied. A release is deleted only after those that depend on it.
                        items:
                          properties:
                            apiVersion:
                              description: With `kind`, names any object. Without them, the dependency is a TemplateRelease.
                              maxLength: 317
                              minLength: 1
                              type: string
                            kind:
                              description: The object's kind.
                              maxLength: 63
                              minLength: 1
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              description: Its namespace. Defaults to the release's own. Anything but a release in that same namespace is read as the release's ServiceAccount.
                              maxLength: 63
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
                                  description: Which objects. Without it, all of them.
                                  properties:
                                    group:
                                      description: The API group, which is "" for the core group.
                                      type: string
                                    kind:
                                      description: The kind, such as Deployment.
                                      type: string
                                    name:
                                      description: The object's name.
                                      type: string
                                    namespace:
                                      description: The object's namespace.
                                      type: string
                                  type: object
                              required:
                              - paths
                              type: object
                            maxItems: 128
                            type: array
                          mode:
                            description: Correct, the default, undoes drift. Report only sets the Drifted condition, with an Event and a metric. Disabled does neither.
                            enum:
                            - Correct
                            - Report
                            - Disabled
                            type: string
                        type: object
                      force:
                        description: 'Deletes and creates again an object whose change the API server refuses as immutable. PersistentVolumeClaims, PersistentVolumes, Namespaces and CustomResourceDefinitions still need the annotation trel.dev/recreate: allow.'
                        type: boolean
                      health:
                        description: When a revision counts as healthy, and as failed.
                        properties:
                          rules:
                            description: How to judge kinds that have no conditions. A rule replaces what trel would make of that kind.
                            items:
                              properties:
                                cel:
                                  description: CEL expressions, as in Flux's healthCheckExprs. The object's top-level fields are their variables. The first that is true of inProgress, failed and current decides. If none is, the object is Progressing.
                                  properties:
                                    current:
                                      description: True when the object is Healthy.
                                      maxLength: 16384
                                      minLength: 1
                                      type: string
                                    failed:
                                      description: True when the object has Failed.
                                      maxLength: 16384
                                      type: string
                                    inProgress:
                                      description: True when the object is Progressing, whatever the other two say.
                                      maxLength: 16384
                                      type: string
                                  required:
                                  - current
                                  type: object
                                group:
                                  description: The API group. Without it, the core group.
                                  type: string
                                kind:
                                  description: The kind that the rule judges.
                                  type: string
                                starlark:
                                  description: Defines health(object), which gets the live object as a dict and returns "Healthy", "Progressing" or "Failed", or a pair of one of those and a message.
                                  maxLength: 65536
                                  minLength: 1
                                  type: string
                              required:
                              - kind
                              type: object
                              x-kubernetes-validations:
                              - message: set exactly one of starlark and cel
                                rule: has(self.starlark) != has(self.cel)
                            maxItems: 64
                            type: array
                          timeout:
                            description: How long a revision may take to become healthy before it counts as failed. Defaults to "5m".
                            maxLength: 32
                            pattern: ^([0-9]{1,6}(s|m|h))+$
                            type: string
                            x-kubernetes-validations:
                            - message: must be at least 1s
                              rule: duration(self) >= duration('1s')
                          wait:
                            description: Whether Ready, and pruning, wait for the objects to be healthy. Defaults to true.
                            type: boolean
                        type: object
                      interval:
                        description: How often remote sources are checked for a new revision, such as "30s" or "1h30m". Defaults to "1m".
                        maxLength: 32
                        pattern: ^([0-9]{1,6}(s|m|h))+$
                        type: string
                        x-kubernetes-validations:
                        - message: must be at least 1s
                          rule: duration(self) >= duration('1s')
                      notify:
                        description: Who is told when it fails, waits for approval or changes, and where the status of its commits goes.
                        items:
                          properties:
                            address:
                              description: An address that is no secret. That of the Secret wins.
                              maxLength: 2048
                              pattern: ^https?://
                              type: string
                            channel:
                              description: 'For Slack with a bot''s token: the channel.'
                              maxLength: 253
                              minLength: 1
                              type: string
                            events:
                              description: Which messages it gets. Defaults to Failed, Recovered, AwaitingApproval and RolledBack.
                              items:
                                enum:
                                - Started
                                - Succeeded
                                - Failed
                                - Recovered
                                - AwaitingApproval
                                - RolledBack
                                - Drifted
                                type: string
                              maxItems: 7
                              type: array
                            format:
                              description: Slack, Teams, Discord or CloudEvents for messages. GitHub, GitLab or Gitea for the status of commits.
                              enum:
                              - Slack
                              - Teams
                              - Discord
                              - CloudEvents
                              - GitHub
                              - GitLab
                              - Gitea
                              type: string
                            secretName:
                              description: A Secret with `address`, `token` or both, and perhaps `ca.crt`. It is read as the release's ServiceAccount.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - format
                          type: object
                          x-kubernetes-validations:
                          - message: set secretName, address or both
                            rule: has(self.secretName) || has(self.address)
                        maxItems: 8
                        type: array
                      onFailure:
                        description: Halt, the default, leaves a failed revision as it is. Rollback returns to the last healthy one, and does not try the failed one again until what the release reads gives another render.
                        enum:
                        - Halt
                        - Rollback
                        type: string
                      overlays:
                        description: Changes to the objects of all sources, applied in order.
                        items:
                          description: One change to the rendered objects, in one dialect.
                          properties:
                            file:
                              description: Takes the overlay from a file of a source.
                              properties:
                                dialect:
                                  description: The file's language. Defaults to Starlark for a .star file, Kustomize for a kustomization file, and Ytt otherwise.
                                  enum:
                                  - Ytt
                                  - Snipper
                                  - Kustomize
                                  - Starlark
                                  type: string
                                path:
                                  description: The path from the source's root.
                                  type: string
                                source:
                                  description: The source's name.
                                  type: string
                              required:
                              - path
                              - source
                              type: object
                            kustomize:
                              description: The transformer and generator fields of a kustomization.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            name:
                              description: What errors call this overlay.
                              maxLength: 63
                              minLength: 1
                              type: string
                            optional:
                              description: Lets the overlay match nothing, which is otherwise an error.
                              type: boolean
                            remove:
                              description: Drops the objects that `target` matches.
                              type: boolean
                            snipper:
                              description: 'A Snipper transformer: a map from selectors to values.'
                              type: string
                            starlark:
                              description: Starlark that defines transform(objects, values), which takes a list of dicts and returns one.
                              type: string
                            substitute:
                              description: Replaces ${NAME} and its forms in the objects, as Flux's postBuild does.
                              properties:
                                from:
                                  description: ConfigMaps and Secrets whose keys are variables. A later one wins. A change takes effect at once.
                                  items:
                                    description: A ConfigMap or Secret whose keys are variables.
                                    properties:
                                      configMap:
                                        description: Reads a ConfigMap.
                                        properties:
                                          name:
                                            description: The object's name.
                                            maxLength: 253
                                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                            type: string
                                          namespace:
                                            description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                            maxLength: 63
                                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      optional:
                                        description: Skips the entry while its object is missing.
                                        type: boolean
                                      secret:
                                        description: Reads a Secret. Its values are hidden in errors, warnings and plans.
                                        properties:
                                          name:
                                            description: The object's name.
                                            maxLength: 253
                                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                            type: string
                                          namespace:
                                            description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                            maxLength: 63
                                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                            type: string
                                        required:
                                        - name
                                        type: object
                                    type: object
                                    x-kubernetes-validations:
                                    - message: set exactly one of configMap and secret
                                      rule: has(self.configMap) != has(self.secret)
                                  maxItems: 64
                                  type: array
                                values:
                                  additionalProperties:
                                    type: string
                                  description: Variables by name. They win over those of `from`.
                                  type: object
                              type: object
                            target:
                              description: Shows the overlay only these objects. Without it, it sees all.
                              properties:
                                group:
                                  description: The API group, which is "" for the core group.
                                  type: string
                                kind:
                                  description: The kind.
                                  type: string
                                labelSelector:
                                  description: A selector as kubectl takes it, such as "app=web,tier in (a, b)".
                                  type: string
                                name:
                                  description: The name, as the overlays before this one left it.
                                  type: string
                                namespace:
                                  description: The namespace. An object that names none is in the target namespace.
                                  type: string
                              type: object
                            when:
                              description: 'Skips the overlay unless this Starlark expression of `values` is true, such as: values.env == "prod"'
                              type: string
                            ytt:
                              description: A ytt template. Its overlay documents change the objects, and its other documents are added.
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of ytt, snipper, kustomize, starlark, file, substitute and remove
                            rule: '[has(self.ytt), has(self.snipper), has(self.kustomize), has(self.starlark), has(self.file), has(self.substitute), has(self.remove) && self.remove].exists_one(set, set)'
                          - message: remove needs a target
                            rule: '!has(self.remove) || !self.remove || has(self.target)'
                        maxItems: 128
                        type: array
                      pin:
                        description: Written by a TemplateReleaseSet. The release then renders from that revision of the set, not from live inputs.
                        properties:
                          digest:
                            description: The digest of the set's revision, as in its `status.digest`.
                            maxLength: 64
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          seal:
                            description: Proves that the operator made this pin for this release. It is of no use on another.
                            maxLength: 64
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          set:
                            description: The set, in the release's namespace.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - digest
                        - seal
                        - set
                        type: object
                      policies:
                        description: Rules that every object must pass before anything is applied.
                        items:
                          description: A rule that every object must pass.
                          properties:
                            action:
                              description: Whether a violation stops the release. Defaults to Deny.
                              enum:
                              - Deny
                              - Warn
                              type: string
                            builtin:
                              description: One of trel's own policies.
                              enum:
                              - resources-set
                              - cpu-limit-at-least-request
                              - memory-limit-equals-request
                              - allowed-registries
                              - no-privileged
                              - pinned-image-tag
                              type: string
                            file:
                              description: Takes the Starlark from a file of a source.
                              properties:
                                path:
                                  description: The path from the source's root.
                                  type: string
                                source:
                                  description: The source's name.
                                  type: string
                              required:
                              - path
                              - source
                              type: object
                            name:
                              description: What violations call this policy.
                              maxLength: 63
                              minLength: 1
                              type: string
                            starlark:
                              description: Starlark that defines check(object), which returns a list of violations. Each is a message, or a dict with "message" and "path".
                              type: string
                            with:
                              description: The policy's settings. allowed-registries takes `registries`; Starlark reads them as data.values.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of builtin, starlark and file
                            rule: '[has(self.builtin), has(self.starlark), has(self.file)].exists_one(set, set)'
                        maxItems: 128
                        type: array
                      prune:
                        description: What happens to objects that leave the render.
                        properties:
                          enabled:
                            description: Whether objects that leave the render are deleted. If not, they stay and are no longer managed. Defaults to true.
                            type: boolean
                          order:
                            description: AfterHealthy, the default, deletes once the new revision is healthy. BeforeApply deletes first, for when a new object needs what an old one holds, such as a nodePort.
                            enum:
                            - AfterHealthy
                            - BeforeApply
                            type: string
                        type: object
                      references:
                        description: How references between objects are treated.
                        properties:
                          dangling:
                            description: What a reference to something that is neither in the release nor in the cluster does. Defaults to Warn.
                            enum:
                            - Warn
                            - Fail
                            type: string
                          follow:
                            description: Whether references and selectors are updated when their target is renamed, moved or relabelled. Defaults to true.
                            type: boolean
                          rules:
                            description: The references of custom resources that trel does not know.
                            items:
                              description: A field of one kind that names an object of another.
                              properties:
                                from:
                                  description: The field that holds the reference.
                                  properties:
                                    group:
                                      description: The API group. Defaults to the core group.
                                      type: string
                                    kind:
                                      description: The kind.
                                      type: string
                                    path:
                                      description: The path, such as "spec.targets[].secret".
                                      type: string
                                  required:
                                  - kind
                                  - path
                                  type: object
                                to:
                                  description: The kind that it names.
                                  properties:
                                    group:
                                      description: The API group. Without it, a kind of this name in any group.
                                      type: string
                                    kind:
                                      description: The kind.
                                      type: string
                                  required:
                                  - kind
                                  type: object
                              required:
                              - from
                              - to
                              type: object
                            maxItems: 256
                            type: array
                        type: object
                      serviceAccountName:
                        description: The ServiceAccount, in the release's namespace, as which inputs are read and objects are written. It must exist. Defaults to "default".
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      sources:
                        description: Where the files come from. Each source is rendered by itself, and the release is the objects of all of them. It can be empty if an overlay makes the objects.
                        items:
                          description: A folder of files, and how to render it.
                          properties:
                            chart:
                              description: Takes the files of a chart from a Helm repository.
                              properties:
                                name:
                                  description: The chart's name.
                                  maxLength: 253
                                  pattern: ^[a-zA-Z0-9][a-zA-Z0-9._/-]*$
                                  type: string
                                plainHttp:
                                  description: Talks to the registry over HTTP, without TLS.
                                  type: boolean
                                repository:
                                  description: The repository's address, starting with https://, http:// or oci://, and without the chart's name.
                                  maxLength: 2048
                                  pattern: ^(https?|oci)://[^\s]+$
                                  type: string
                                secretName:
                                  description: A Secret in the release's namespace with `username` and `password`, or `bearerToken`, and perhaps `ca.crt`. For a registry, it can have `.dockerconfigjson`.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                version:
                                  description: A version, or a range such as "^20" that is checked every `interval`. Defaults to the highest that is no pre-release.
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              - repository
                              type: object
                            configMap:
                              description: 'Takes the files from a ConfigMap: each key is a file. A change to it takes effect at once.'
                              properties:
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                            crds:
                              description: What becomes of the definitions in a chart's crds/. Upgrade, the default, applies them like other objects. Create makes those that are missing and never changes them. Skip leaves the folder out. A definition that someone else manages is never overwritten.
                              enum:
                              - Upgrade
                              - Create
                              - Skip
                              type: string
                            flux:
                              description: Takes the files that Flux has fetched. A new artifact takes effect at once.
                              properties:
                                kind:
                                  description: The object's kind.
                                  enum:
                                  - GitRepository
                                  - OCIRepository
                                  - Bucket
                                  - HelmChart
                                  - ExternalArtifact
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            git:
                              description: Takes the files from a git repository.
                              properties:
                                branch:
                                  description: Follows this branch, which is checked every `interval`.
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                                commit:
                                  description: Stays on this commit, given by its full hash.
                                  pattern: ^([0-9a-f]{40}|[0-9a-f]{64})$
                                  type: string
                                ref:
                                  description: 'Follows what git would take this name for: a full ref such as refs/pull/1/head, else a tag, else a branch, else a commit, whose hash may be cut short.'
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                                secretName:
                                  description: A Secret in the release's namespace. For HTTP(S) it has `username` and `password`, `bearerToken` or a GitHub App's keys, and perhaps `ca.crt`. For SSH it has `identity` and `known_hosts`.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                semver:
                                  description: Follows the highest tag in this range of versions, such as "^1.2".
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                                submodules:
                                  description: Fetches its submodules too. Those on the same server get the same credentials.
                                  type: boolean
                                tag:
                                  description: Follows this tag, which is checked every `interval`.
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                                url:
                                  description: The repository's address, starting with https://, http://, ssh:// or git://, or like git@host:path.
                                  maxLength: 2048
                                  pattern: ^((https?|ssh|git)://|[a-zA-Z0-9_][a-zA-Z0-9._-]*@)[^\s]+$
                                  type: string
                              required:
                              - url
                              type: object
                              x-kubernetes-validations:
                              - message: set only one of branch, tag, semver, commit and ref
                                rule: '[has(self.branch), has(self.tag), has(self.semver), has(self.commit), has(self.ref)].filter(given, given).size() <= 1'
                            http:
                              description: Takes the files from an archive on a web server, or is one file there.
                              properties:
                                secretName:
                                  description: A Secret in the release's namespace with `username` and `password`, or `bearerToken`, and perhaps `ca.crt`.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                sha256:
                                  description: Accepts only a download with this SHA-256. Without it, the address is checked every `interval`.
                                  pattern: ^[0-9a-fA-F]{64}$
                                  type: string
                                url:
                                  description: Its address, starting with https:// or http://.
                                  maxLength: 2048
                                  pattern: ^https?://[^\s]+$
                                  type: string
                              required:
                              - url
                              type: object
                            ignore:
                              description: Patterns as in .gitignore, from the source's root. The files that match do not exist for this source's render. With the renderer Flux, they follow the .sourceignore files and replace the default exclusions.
                              items:
                                maxLength: 1024
                                type: string
                              maxItems: 256
                              type: array
                            inline:
                              additionalProperties:
                                type: string
                              description: Files by their path in the source. They are the whole source, or are laid over the fetched files.
                              type: object
                            kustomize:
                              description: Fields that are merged into the kustomization at `path` before it is built, for the renderers Kustomize and Flux. Scalars replace, maps merge, lists are appended, and `images` and `replicas` merge by name.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            name:
                              description: Unique in the release. The source's files land in a folder of this name, which is how errors refer to them.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            oci:
                              description: Takes the files from an artifact that `flux push artifact`, `oras push` or `helm push` made.
                              properties:
                                digest:
                                  description: Stays on the manifest with this digest.
                                  pattern: ^sha256:[0-9a-f]{64}$
                                  type: string
                                layerMediaType:
                                  description: Takes only the first layer of this media type.
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                                plainHttp:
                                  description: Talks to the registry over HTTP, without TLS.
                                  type: boolean
                                secretName:
                                  description: A Secret in the release's namespace with `.dockerconfigjson`, or `username` and `password`, and perhaps `ca.crt`.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                semver:
                                  description: Follows the highest tag in this range of versions, such as "^1.2".
                                  maxLength: 255
                                  minLength: 1
                                  type: string
                                tag:
                                  description: Follows this tag, which is checked every `interval`.
                                  pattern: ^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$
                                  type: string
                                url:
                                  description: 'The repository, without a tag: oci://registry.example.com/team/app'
                                  maxLength: 2048
                                  pattern: ^oci://[^\s]+$
                                  type: string
                              required:
                              - url
                              type: object
                              x-kubernetes-validations:
                              - message: set only one of tag, semver and digest
                                rule: '(has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) + (has(self.digest) ? 1 : 0) <= 1'
                            optionalComponents:
                              description: Components to add to that kustomization after all others, relative to `path`. Missing ones are skipped.
                              items:
                                maxLength: 1024
                                minLength: 1
                                type: string
                              maxItems: 128
                              type: array
                            path:
                              description: The folder or file to render, relative to the source's root. Defaults to ".".
                              maxLength: 1024
                              type: string
                              x-kubernetes-validations:
                              - message: must be a relative path without '..'
                                rule: '!self.startsWith(''/'') && !(''/'' + self + ''/'').contains(''/../'')'
                            releaseName:
                              description: What a chart sees as .Release.Name. Defaults to the release's name.
                              maxLength: 53
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            renderer:
                              description: 'How the files become objects. Auto, the default, picks Kustomize if there is a kustomization file at `path`, Helm if there is a Chart.yaml, and Ytt otherwise. Flux builds the folder as Flux''s kustomize-controller does. OpenShift processes OpenShift Templates. Plain reads YAML and JSON and ignores template annotations. None renders nothing: the files are there for others to use.'
                              enum:
                              - Auto
                              - Ytt
                              - Kustomize
                              - Flux
                              - Helm
                              - OpenShift
                              - Plain
                              - None
                              type: string
                            secret:
                              description: 'Takes the files from a Secret: each key is a file. Its content is hidden in errors, warnings and plans.'
                              properties:
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                            values:
                              description: This source's own values, merged over those of its `valuesFrom`. A source with values of its own gets none of the release's, except those that `valuesPath` selects.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            valuesFrom:
                              description: This source's own values from ConfigMaps and Secrets, merged in order. A source with values of its own gets none of the release's, except those that `valuesPath` selects.
                              items:
                                description: Values from one key of a ConfigMap or Secret, or from a file of a source.
                                properties:
                                  configMap:
                                    description: Reads a key of a ConfigMap.
                                    properties:
                                      key:
                                        description: The key to read. Defaults to "values.yaml".
                                        maxLength: 253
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
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  file:
                                    description: Reads a file of one of the release's sources.
                                    properties:
                                      path:
                                        description: The path from the source's root.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                      source:
                                        description: The source's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                    required:
                                    - path
                                    - source
                                    type: object
                                  helmSet:
                                    description: Sets this path to the content as `helm --set PATH=CONTENT` does, so `false` is a boolean and `{a,b}` a list. Quotes around the content make it a string. It applies after all other values, and can reach into their lists.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                  literal:
                                    description: With `helmSet`, takes the content as one string, exactly as it is.
                                    type: boolean
                                  optional:
                                    description: Skips the entry while its object, key or file is missing.
                                    type: boolean
                                  secret:
                                    description: Reads a key of a Secret. Its values are hidden in errors and warnings.
                                    properties:
                                      key:
                                        description: The key to read. Defaults to "values.yaml".
                                        maxLength: 253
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
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  toPath:
                                    description: Puts the content, as one string, at this path of the values, such as "db.password". Without it, the content is read as a YAML or JSON map of values.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: set exactly one of configMap, secret and file
                                  rule: '(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) + (has(self.file) ? 1 : 0) == 1'
                                - message: set only one of toPath and helmSet
                                  rule: '!has(self.toPath) || !has(self.helmSet)'
                                - message: literal needs helmSet
                                  rule: '!has(self.literal) || !self.literal || has(self.helmSet)'
                              maxItems: 64
                              type: array
                            valuesPath:
                              description: Gives this source only the part of the release's values at this path, such as "cache" or "apps.shop".
                              maxLength: 1024
                              minLength: 1
                              type: string
                            verify:
                              description: Renders only a version of a git, oci or chart source that one of these signers has signed.
                              properties:
                                identities:
                                  description: Whose keyless cosign signatures count. The Secret must hold the trusted root.
                                  items:
                                    description: A signer, as its certificate names it.
                                    properties:
                                      issuer:
                                        description: The OIDC issuer, such as https://token.actions.githubusercontent.com
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                      issuerPattern:
                                        description: A regular expression that the whole issuer must match.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                      subject:
                                        description: The email address or the URI, such as that of a workflow.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                      subjectPattern:
                                        description: A regular expression that the whole subject must match.
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                    type: object
                                    x-kubernetes-validations:
                                    - message: set one of issuer and issuerPattern
                                      rule: has(self.issuer) != has(self.issuerPattern)
                                    - message: set one of subject and subjectPattern
                                      rule: has(self.subject) != has(self.subjectPattern)
                                  maxItems: 16
                                  type: array
                                require:
                                  description: 'What must be signed in a git source: Commit, Tag or TagAndCommit. By default the commit, or else the tag that the source follows.'
                                  enum:
                                  - Commit
                                  - Tag
                                  - TagAndCommit
                                  type: string
                                secretName:
                                  description: A Secret in the release's namespace. Each of its keys holds SSH, OpenPGP or cosign public keys, or sigstore's trusted root. The release's ServiceAccount must be allowed to read it.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - secretName
                              type: object
                            when:
                              description: 'Skips the source unless this Starlark expression of the release''s `values` is true, such as: values.cache'
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set git, oci, http, chart, flux, configMap, secret or inline
                            rule: has(self.git) || has(self.oci) || has(self.http) || has(self.chart) || has(self.flux) || has(self.configMap) || has(self.secret) || has(self.inline)
                          - message: set only one of git, oci, http, chart, flux, configMap and secret
                            rule: '[has(self.git), has(self.oci), has(self.http), has(self.chart), has(self.flux), has(self.configMap), has(self.secret)].filter(given, given).size() <= 1'
                          - message: only git, oci and chart sources can have verify
                            rule: '!has(self.verify) || has(self.git) || has(self.oci) || has(self.chart)'
                          - message: verify.require is for a git source, which for a signed tag must have tag or semver
                            rule: '!has(self.verify) || !has(self.verify.require) || has(self.git) && (self.verify.require == ''Commit'' || has(self.git.tag) || has(self.git.semver))'
                          - message: verify.identities is for oci and chart sources
                            rule: '!has(self.verify) || !has(self.verify.identities) || !has(self.git)'
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      substituteValues:
                        description: Replaces ${NAME} and its forms in `spec.values`, before they are merged with any others.
                        properties:
                          from:
                            description: ConfigMaps and Secrets whose keys are variables. A later one wins. A change takes effect at once.
                            items:
                              description: A ConfigMap or Secret whose keys are variables.
                              properties:
                                configMap:
                                  description: Reads a ConfigMap.
                                  properties:
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    namespace:
                                      description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                      maxLength: 63
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - name
                                  type: object
                                optional:
                                  description: Skips the entry while its object is missing.
                                  type: boolean
                                secret:
                                  description: Reads a Secret. Its values are hidden in errors, warnings and plans.
                                  properties:
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                    namespace:
                                      description: Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
                                      maxLength: 63
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - name
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: set exactly one of configMap and secret
                                rule: has(self.configMap) != has(self.secret)
                            maxItems: 64
                            type: array
                          values:
                            additionalProperties:
                              type: string
                            description: Variables by name. They win over those of `from`.
                            type: object
                        type: object
                      suspend:
                        description: Stops rendering, applying, pruning and drift repair until it is set back. Deleting the release still works.
                        type: boolean
                      targetNamespace:
                        description: The namespace of rendered objects that name none. Defaults to the release's own.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      values:
                        description: Values for the templates, merged over those of `valuesFrom`. Maps are merged; anything else is replaced.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      valuesFrom:
                        description: Values from ConfigMaps and Secrets, merged in order. A change to one of them takes effect at once.
                        items:
                          description: Values from one key of a ConfigMap or Secret, or from a file of a source.
                          properties:
                            configMap:
                              description: Reads a key of a ConfigMap.
                              properties:
                                key:
                                  description: The key to read. Defaults to "values.yaml".
                                  maxLength: 253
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
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                            file:
                              description: Reads a file of one of the release's sources.
                              properties:
                                path:
                                  description: The path from the source's root.
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                source:
                                  description: The source's name.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                              required:
                              - path
                              - source
                              type: object
                            helmSet:
                              description: Sets this path to the content as `helm --set PATH=CONTENT` does, so `false` is a boolean and `{a,b}` a list. Quotes around the content make it a string. It applies after all other values, and can reach into their lists.
                              maxLength: 1024
                              minLength: 1
                              type: string
                            literal:
                              description: With `helmSet`, takes the content as one string, exactly as it is.
                              type: boolean
                            optional:
                              description: Skips the entry while its object, key or file is missing.
                              type: boolean
                            secret:
                              description: Reads a key of a Secret. Its values are hidden in errors and warnings.
                              properties:
                                key:
                                  description: The key to read. Defaults to "values.yaml".
                                  maxLength: 253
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
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                              required:
                              - name
                              type: object
                            toPath:
                              description: Puts the content, as one string, at this path of the values, such as "db.password". Without it, the content is read as a YAML or JSON map of values.
                              maxLength: 1024
                              minLength: 1
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of configMap, secret and file
                            rule: '(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) + (has(self.file) ? 1 : 0) == 1'
                          - message: set only one of toPath and helmSet
                            rule: '!has(self.toPath) || !has(self.helmSet)'
                          - message: literal needs helmSet
                            rule: '!has(self.literal) || !self.literal || has(self.helmSet)'
                        maxItems: 64
                        type: array
                      webhook:
                        description: Checks the sources at once when a push webhook arrives that is signed with the `token` in this Secret.
                        properties:
                          secretName:
                            description: The Secret's name. The release's ServiceAccount must be allowed to read it.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - secretName
                        type: object
                    required:
                    - sources
                    type: object
                    x-kubernetes-validations:
                    - message: set at least one source, or an overlay that makes objects
                      rule: size(self.sources) > 0 || has(self.overlays)
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: the set fills in spec.targetNamespace and spec.pin
                  rule: '!has(self.spec.pin)'
                - message: the set fills in spec.cluster.secretName
                  rule: '!has(self.spec.cluster) || !has(self.spec.cluster.secretName)'
                - message: suspend the set, or one of its releases
                  rule: '!has(self.spec.suspend) || !self.spec.suspend'
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: set namespaceSelector, clusterSelector or both
              rule: has(self.namespaceSelector) || has(self.clusterSelector)
            - message: namespaceSelector and clusterSelector cannot be added or removed
              rule: has(self.clusterSelector) == has(oldSelf.clusterSelector) && has(self.namespaceSelector) == has(oldSelf.namespaceSelector)
            - message: the set fills in spec.targetNamespace and spec.pin
              rule: '!has(self.namespaceSelector) || !has(self.template.spec.targetNamespace)'
            - message: clusterValues, the template's cluster and a wave's clusterSelector need spec.clusterSelector
              rule: has(self.clusterSelector) || !has(self.clusterValues) && !has(self.template.spec.cluster) && !(has(self.rollout) && has(self.rollout.waves) && self.rollout.waves.exists(it, has(it.clusterSelector)))
            - message: namespaceValues, overrides and a wave's selector need spec.namespaceSelector
              rule: has(self.namespaceSelector) || !has(self.namespaceValues) && !has(self.overrides) && !(has(self.rollout) && has(self.rollout.waves) && self.rollout.waves.exists(it, has(it.selector)))
          status:
            description: What the operator last saw and did.
            properties:
              cause:
                description: 'What the latest revision was made for: a commit, or a change to the spec, a ConfigMap or a Secret.'
                type: string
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
                description: A keyed digest of the latest revision. A release that is on it has this in `spec.pin.digest`.
                type: string
              failed:
                default: 0
                description: How many have failed, on any revision.
                format: int64
                type: integer
              failures:
                description: The first few failures. Those that stopped the rollout stay here after a rollback.
                items:
                  properties:
                    cluster:
                      description: Its cluster, by the name of its Secret.
                      type: string
                    message:
                      description: The start of its message.
                      type: string
                    namespace:
                      description: The namespace whose release failed.
                      type: string
                    reason:
                      description: The reason of the release's Ready condition.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              goodCause:
                description: What `goodRevision` was made for.
                type: string
              goodDigest:
                description: The digest of `goodRevision`.
                type: string
              goodRevision:
                description: The last revision that passed every wave. New namespaces get it, and a rollback returns to it.
                format: int64
                type: integer
              lastHandledReconcile:
                description: The value of the annotation trel.dev/reconcile that was last acted on.
                type: string
              namespaces:
                default: 0
                description: How many namespaces or clusters match.
                format: int64
                type: integer
              notified:
                description: What the receivers of notifications have been told, so that nothing is said twice.
                properties:
                  commits:
                    additionalProperties:
                      type: string
                    description: For each git source, the last status that was given to a commit.
                    type: object
                  drifted:
                    description: Whether they know of the drift that has not been repaired.
                    type: boolean
                  failure:
                    description: Stands for the failure or the rollback that they were last told of, until it has passed.
                    type: string
                  held:
                    description: Whether the last such news is held back, to be summed up. An operator that starts then says it at once.
                    type: boolean
                  plan:
                    description: The plan that they know to be waiting.
                    type: string
                  started:
                    description: The last revision that they know to have begun.
                    format: int64
                    type: integer
                  succeeded:
                    description: The last revision that they know to have succeeded.
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes. It is -1 until the operator has seen the set.
                format: int64
                type: integer
              plan:
                description: A wave or a removal that waits for the annotation trel.dev/approve.
                properties:
                  cause:
                    description: What has led to the change.
                    type: string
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
              ready:
                default: 0
                description: How many are Ready on the latest revision.
                format: int64
                type: integer
              revision:
                description: The number of the latest revision.
                format: int64
                type: integer
              sources:
                description: The newest version of each source that was checked. One that changes nothing read makes no revision.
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
              updated:
                default: 0
                description: How many have been given the latest revision.
                format: int64
                type: integer
              wave:
                description: The wave that the rollout has reached, and how many there are, such as "2/3".
                type: string
              waves:
                description: Each wave, in order. A release names its own in the label trel.dev/set-wave, counted from 1.
                items:
                  properties:
                    failed:
                      description: How many have failed, on any revision.
                      format: int64
                      type: integer
                    name:
                      description: Its name in the spec.
                      type: string
                    namespaces:
                      description: How many namespaces or clusters it has.
                      format: int64
                      type: integer
                    ready:
                      description: How many are Ready on the latest revision.
                      format: int64
                      type: integer
                    soakUntil:
                      description: When its soak ends.
                      format: date-time
                      type: string
                    state:
                      description: Pending, AwaitingApproval, Rolling, Soaking, Passed or Halted.
                      enum:
                      - Pending
                      - AwaitingApproval
                      - Rolling
                      - Soaking
                      - Passed
                      - Halted
                      type: string
                    updated:
                      description: How many have been given the latest revision.
                      format: int64
                      type: integer
                  required:
                  - failed
                  - namespaces
                  - ready
                  - state
                  - updated
                  type: object
                type: array
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        title: TemplateReleaseSet
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must have at most 63 characters
    served: true
    storage: true
    subresources:
      status: {}
