apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: dedicated-volumes
version: 0.1.1
description: Gives each replica of a Volcano Job its own volume claim, and frees it when the Job says so.
settingsSchema:
  type: object
  additionalProperties: false
permissions:
  resources:
    - apiGroups: [batch.volcano.sh]
      kinds: [Job]
      verbs: [get, list]
      fields:
        - metadata.deletionTimestamp
        - spec.tasks.name
        - spec.tasks.replicas
        - spec.tasks.template.metadata.annotations['volumes.davit.dev/claims']
        - status.state.phase
    - apiGroups: [""]
      kinds: [Pod]
      verbs: [get, list, patch]
      fields:
        - metadata.annotations['volumes.davit.dev/nudges']
        - metadata.deletionTimestamp
        - metadata.labels['volcano.sh/job-name']
        - metadata.ownerReferences
        - spec.nodeName
        - spec.schedulingGates
        - spec.volumes.persistentVolumeClaim.claimName
        - status.phase
    - {apiGroups: [""], kinds: [PersistentVolumeClaim], verbs: [get, list, create, patch, delete]}
  events: true
hooks:
  admission:
    - name: jobs
      rules:
        - {apiGroups: [batch.volcano.sh], resources: [jobs], operations: [CREATE, UPDATE]}
      failurePolicy: Fail
      matchConditions:
        - name: asks-for-claims
          expression: >-
            [object, oldObject].exists(job, job != null && job.?spec.?tasks.orValue([]).exists(task,
            task.?template.?metadata.?annotations[?'volumes.davit.dev/claims'].hasValue()))
        # Labels and finalizers must stay writable while the host is down.
        - name: tasks-change
          expression: oldObject == null || object.?spec.?tasks.orValue([]) != oldObject.?spec.?tasks.orValue([])
    - name: pods
      mutating: true
      rules:
        - {apiGroups: [""], resources: [pods], operations: [CREATE]}
      failurePolicy: Fail
      # Containers that other webhooks inject get the mounts too.
      reinvocationPolicy: IfNeeded
      matchConditions:
        - name: asks-for-claims
          expression: object.metadata.?annotations[?'volumes.davit.dev/claims'].hasValue()
        - name: belongs-to-a-job
          expression: >-
            object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) &&
            owner.kind == 'Job' && owner.apiVersion.startsWith('batch.volcano.sh/'))
  reconcile:
    - name: claims
      for:
        - {apiVersion: batch.volcano.sh/v1alpha1, kind: Job}
    # Keyed by the mark on the claims, because they can outlast their Job.
    - name: deleted-claims
      for:
        - apiVersion: v1
          kind: PersistentVolumeClaim
          where: {metadata.deletionTimestamp: []}
          key: {label: volumes.davit.dev/job-uid}
