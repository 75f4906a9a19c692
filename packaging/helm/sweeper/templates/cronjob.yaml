{{- if and .Values.stateClaim (eq .Values.stateClaim .Values.claim) }}
{{- fail "stateClaim is the claim to sweep; leave it empty to keep the state there" }}
{{- end }}
{{- /* An upgrade that is given any value forgets the others, which would end the cleanup without a word. */}}
{{- if kindIs "invalid" .Values.execute }}
{{- $installed := lookup "batch/v1" "CronJob" .Release.Namespace .Release.Name }}
{{- range dig "spec" "jobTemplate" "spec" "template" "spec" "containers" list $installed }}
{{- if has "--execute" .args }}
{{- fail "the installed jobs delete, but execute is not set; set execute=true to go on, or execute=false for dry runs" }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "sweeper.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  timeZone: {{ .Values.timeZone | quote }}
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # An abort does not get better by retrying, and the next job goes on where a failed one stopped.
      backoffLimit: 0
      activeDeadlineSeconds: {{ int64 .Values.activeDeadlineSeconds }}
      template:
        metadata:
          labels: {{- include "sweeper.labels" . | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          # Time to finish the present item and write the footer.
          terminationGracePeriodSeconds: 120
          imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
          affinity: {{ toJson .Values.affinity }}
          nodeSelector: {{ toJson .Values.nodeSelector }}
          tolerations: {{ toJson .Values.tolerations }}
          securityContext:
            runAsNonRoot: true
            runAsUser: {{ int64 .Values.runAsUser }}
            runAsGroup: {{ int64 .Values.runAsGroup }}
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: sweeper
              image: {{ required "image is empty; build one from packaging/container/Containerfile" .Values.image | quote }}
              args: {{ ternary `["run", "--incremental", "--execute"]` `["run", "--incremental", "--dry-run", "--record"]` (default false .Values.execute) }}
              env:
                - name: XDG_STATE_HOME
                  value: {{ if .Values.stateClaim }}/state{{ else }}/data/.sweeper{{ end }}
                {{- range .Values.env }}
                - {{ toJson . }}
                {{- end }}
              resources: {{ toJson .Values.resources }}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: config, mountPath: /etc/sweeper, readOnly: true}
                - {name: data, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
                {{- if .Values.stateClaim }}
                - {name: state, mountPath: /state}
                {{- end }}
                {{- if .Values.secret }}
                - {name: secret, mountPath: /secrets, readOnly: true}
                {{- end }}
          volumes:
            - name: config
              configMap:
                name: {{ .Release.Name | quote }}
            - name: data
              persistentVolumeClaim:
                claimName: {{ required "claim is empty; name the PersistentVolumeClaim to sweep" .Values.claim | quote }}
            - name: tmp
              emptyDir: {}
            {{- with .Values.stateClaim }}
            - name: state
              persistentVolumeClaim:
                claimName: {{ quote . }}
            {{- end }}
            {{- with .Values.secret }}
            - name: secret
              secret:
                secretName: {{ quote . }}
            {{- end }}
