apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workspaces.terrace.dev}
spec:
  group: terrace.dev
  scope: Namespaced
  names: {kind: Workspace, plural: workspaces, singular: workspace, categories: [terrace]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.ready}
        - {name: Resources, type: integer, jsonPath: .status.state.resources}
        - {name: Active, type: string, jsonPath: .status.active}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Terraform state, its queue, and the settings of its pods.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9-]{1,56}$')
              message: the name must be at most 56 lower-case letters, digits and hyphens
          properties:
            spec:
              type: object
              properties:
                image: {type: string, description: An image with sh and either tofu or terraform.}
                privilegedCommands:
                  description: Commands that only those who may update the workspace can run.
                  type: array
                  items: {type: string}
                ephemeral: {type: boolean, description: Neither back up nor restore the state.}
                variables: {type: object, additionalProperties: {type: string}}
                environment: {type: object, additionalProperties: {type: string}}
                requests: {type: object, additionalProperties: {type: string}}
                cache:
                  description: A volume that keeps providers between runs.
                  type: object
                  required: [size]
                  properties:
                    size: {type: string}
                    storageClass: {type: string}
            status:
              type: object
              properties:
                ready: {type: boolean}
                observedGeneration: {type: integer}
                message: {type: string}
                awaitsBucket: {type: boolean}
                active: {type: string}
                queue: {type: array, items: {type: string}}
                rescued: {type: array, items: {type: string}}
                state:
                  type: object
                  properties:
                    serial: {type: integer}
                    resources: {type: integer}
                    outputs: {type: object, additionalProperties: {type: string}}
                backup:
                  type: object
                  required: [key, digest]
                  properties:
                    key: {type: string}
                    digest: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: runs.terrace.dev}
spec:
  group: terrace.dev
  scope: Namespaced
  names: {kind: Run, plural: runs, singular: run, categories: [terrace]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      selectableFields: [{jsonPath: .spec.workspace}]
      additionalPrinterColumns:
        - {name: Workspace, type: string, jsonPath: .spec.workspace}
        - {name: User, type: string, jsonPath: .spec.user}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Exit, type: integer, jsonPath: .status.exitCode}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One command in one workspace.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9-]{1,40}$')
              message: the name must be at most 40 lower-case letters, digits and hyphens
          properties:
            spec:
              type: object
              required: [workspace, user, directory, upload]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: a run cannot be changed}
              properties:
                workspace: {type: string, pattern: "^[a-z0-9-]{1,56}$"}
                user: {type: string, minLength: 1}
                program: {type: string}
                args: {type: array, items: {type: string}}
                directory: {type: string}
                upload: {type: string, description: The SHA-256 digest of the archive.}
                input: {type: string, enum: [None, Pipe, Terminal]}
            status:
              type: object
              properties:
                phase: {type: string, enum: [New, Queued, Starting, Running, Completed, Failed]}
                ticket: {type: integer, minimum: 0}
                approved: {type: boolean}
                message: {type: string}
                exitCode: {type: integer}
                finishedAt: {type: string, format: date-time}
                backups:
                  type: array
                  items:
                    type: object
                    properties:
                      number: {type: integer}
                      key: {type: string}
                      time: {type: string, format: date-time}
                      current: {type: boolean}
                      damaged: {type: boolean}
                      serial: {type: integer}
                      lineage: {type: string}
                      resources: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: uploads.terrace.dev}
spec:
  group: terrace.dev
  scope: Namespaced
  names: {kind: Upload, plural: uploads, singular: upload}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A part of the archive that a run unpacks.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [total, data]
              properties:
                total: {type: integer, minimum: 1}
                data: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: transcripts.terrace.dev}
spec:
  group: terrace.dev
  scope: Namespaced
  names: {kind: Transcript, plural: transcripts, singular: transcript}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A part of the output of a finished run.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [total, data]
              properties:
                total: {type: integer, minimum: 1}
                data: {type: string}
