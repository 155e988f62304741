apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.examples.davit.dev
spec:
  group: examples.davit.dev
  names: {kind: Website, plural: websites, singular: website}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.ready}
        - {name: URL, type: string, jsonPath: .status.url}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A container that serves HTTP, behind a Service.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string, minLength: 1}
                replicas: {type: integer, format: int32, minimum: 0, default: 1}
                port: {description: The container's port., type: integer, minimum: 1, maximum: 65535, default: 80}
                resources:
                  description: The container's requests and limits.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                ready: {description: Whether every replica is ready and up to date., type: boolean}
                readyReplicas: {type: integer, format: int32}
                url: {description: Where the site answers inside the cluster., type: string}
                message: {description: Why the Deployment or the Service could not be written., type: string}
