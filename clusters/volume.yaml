# Holds the studies of `parbo submit kuberay`. Use ReadWriteMany, if your storage has it, to run
# several sweeps at once or to set shared_volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: parbo-studies
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
