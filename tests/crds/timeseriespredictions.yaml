# A small stand-in for the real definition: the same names and subresources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: timeseriespredictions.prediction.crane.io}
spec:
  group: prediction.crane.io
  names: {kind: TimeSeriesPrediction, plural: timeseriespredictions}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
