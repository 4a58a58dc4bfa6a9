# One night on a cluster of its own. scripts/deploy.py fills in the capitalised names.
dagTimeout: 14400s
parameters:
  - name: RUN_DATE
    description: YYYY-MM-DD, or today
    fields: ["jobs['prepare'].pysparkJob.args[1]"]
    validation:
      regex:
        regexes: ['today|\d{4}-\d\d-\d\d']
placement:
  managedCluster:
    clusterName: nextcart
    config:
      gceClusterConfig:
        serviceAccount: ${SERVICE_ACCOUNT}
        serviceAccountScopes: ["https://www.googleapis.com/auth/cloud-platform"]
        zoneUri: ${ZONE}
      masterConfig:
        numInstances: 1
        machineTypeUri: n1-standard-8
        accelerators:
          - acceleratorTypeUri: nvidia-tesla-t4
            acceleratorCount: 1
        diskConfig: {bootDiskType: pd-ssd, bootDiskSizeGb: 100}
      workerConfig:
        numInstances: 2
        machineTypeUri: n2-standard-8
        diskConfig: {bootDiskType: pd-ssd, bootDiskSizeGb: 200}
      initializationActions:
        - executableFile: ${RELEASE}/init.sh
          executionTimeout: 600s
      softwareConfig:
        imageVersion: 2.3-ml-ubuntu # the -ml images have NVIDIA's driver
        properties:
          dataproc:dataproc.logging.stackdriver.job.driver.enable: "true"
          spark:spark.submit.deployMode: client
          spark:spark.pyspark.python: /opt/nextcart/bin/python
          spark:spark.pyspark.driver.python: /opt/nextcart/bin/python
          spark:spark.executorEnv.NUMBA_CACHE_DIR: /tmp/nextcart-numba
          spark:spark.driver.memory: 4g
          spark:spark.executor.cores: "4"
          spark:spark.executor.memory: 4g
          spark:spark.executor.memoryOverhead: 7g
# A template has no plain-Python step, so the trainers are PySpark steps that never start Spark. Every driver runs on
# the master, which has the GPU and the file with the run's id.
jobs:
  - stepId: prepare
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/prepare.py
      args:
        - --run-date
        - today
        - --input=${INPUT}
        - --config=${RELEASE}/settings.toml
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
  - stepId: features
    prerequisiteStepIds: [prepare]
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/features.py
      args:
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
  - stepId: train-candidates
    prerequisiteStepIds: [features]
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/train_candidates.py
      args:
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
  - stepId: examples
    prerequisiteStepIds: [train-candidates]
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/examples.py
      args:
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
  - stepId: train-ranker
    prerequisiteStepIds: [examples]
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/train_ranker.py
      args:
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
  - stepId: recommend
    prerequisiteStepIds: [train-ranker]
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/recommend.py
      args:
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
  - stepId: publish
    prerequisiteStepIds: [recommend]
    pysparkJob:
      mainPythonFileUri: ${RELEASE}/jobs/publish.py
      args:
        - --output=${OUTPUT}
        - --run-id-file=/var/tmp/nextcart-run-id
        - --log-format=json
