# A study on KubeRay: kubectl apply -f rayjob.yaml
# It needs KubeRay 1.6 or later, an image with repscope installed, and a ReadWriteMany claim named repscope-runs.
# No service leaves the cluster. Reach the dashboard with kubectl port-forward.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: repscope-odor
spec:
  entrypoint: repscope run odor-paper --out /mnt/shared/odor-paper
  shutdownAfterJobFinishes: true
  backoffLimit: 3  # a new attempt resumes
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image CHANGE_ME/repscope:0.4.0
          env: &env
            - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
            - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
  rayClusterSpec:
    rayVersion: 2.61.0  # that of the image
    authOptions: {mode: token}  # the operator makes a token, gives it to every pod, and sends it with its own polls
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              # KubeRay runs this before `ray start`. With that file in the container, Ray asks no cloud where it is.
              command: ["echo '{}' > ~/ray_bootstrap_config.yaml"]
              image: *image
              env: *env
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &mounts
                - {name: runs, mountPath: /mnt/shared}
          volumes: &volumes
            - name: runs
              persistentVolumeClaim: {claimName: repscope-runs}
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *env
                resources:
                  limits: {cpu: "16", memory: 24Gi}
                volumeMounts: *mounts
            volumes: *volumes
