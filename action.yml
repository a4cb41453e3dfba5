name: podberth plan
description: Says what a pull request's manifests would do to the cluster, and fails on harm.
inputs:
  manifests:
    description: The rendered manifests, as a file or a directory.
    required: true
  base:
    description: The same, rendered from the base branch. What is only here is deleted.
    default: ""
  cluster:
    description: A file from `podberth snapshot`. Without one, the cluster of the kubeconfig is read.
    default: ""
  namespace:
    description: For manifests that name none.
    default: ""
  args:
    description: Further flags for `podberth plan`, such as `--strict --accept preempted`.
    default: ""
  comment:
    description: Whether to keep a comment on the pull request. That needs the permission to write pull requests.
    default: "true"
  token:
    description: For the comment.
    default: ${{ github.token }}
outputs:
  status:
    description: 0 for no harm, 1 for harm.
    value: ${{ steps.plan.outputs.status }}
  markdown:
    description: The file that holds the comment.
    value: ${{ steps.plan.outputs.markdown }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install podberth
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/podberth"
        "$RUNNER_TEMP/podberth/bin/pip" install --quiet --require-hashes -r "$GITHUB_ACTION_PATH/requirements/image.txt"
        "$RUNNER_TEMP/podberth/bin/pip" install --quiet --no-deps "$GITHUB_ACTION_PATH"
    - id: plan
      name: Plan
      shell: bash
      env:
        MANIFESTS: ${{ inputs.manifests }}
        BASE: ${{ inputs.base }}
        CLUSTER: ${{ inputs.cluster }}
        NAMESPACE: ${{ inputs.namespace }}
        ARGS: ${{ inputs.args }}
      run: |
        read -r -d '' -a more <<< "$ARGS" || true
        if [ -n "$CLUSTER" ]; then plan=(-f "$CLUSTER"); else plan=(--live); fi
        plan=("$RUNNER_TEMP/podberth/bin/podberth" plan "${plan[@]}" -R -f "$MANIFESTS" "${more[@]}")
        if [ -n "$BASE" ]; then plan+=(--base "$BASE"); fi
        if [ -n "$NAMESPACE" ]; then plan+=(-n "$NAMESPACE"); fi
        markdown=$RUNNER_TEMP/podberth-plan.md status=0
        "${plan[@]}" -o markdown > "$markdown" || status=$?
        if [ "$status" -gt 1 ]; then exit "$status"; fi
        "${plan[@]}" -o github 2> /dev/null || true
        cat "$markdown" >> "$GITHUB_STEP_SUMMARY"
        printf 'status=%s\nmarkdown=%s\n' "$status" "$markdown" >> "$GITHUB_OUTPUT"
    - name: Comment
      if: inputs.comment == 'true' && github.event.pull_request
      continue-on-error: true # A fork's token may not write.
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        MARKDOWN: ${{ steps.plan.outputs.markdown }}
      run: |
        comments=repos/$GITHUB_REPOSITORY/issues
        ours='.[] | select(.user.type == "Bot" and (.body | test("^### :[a-z_]+: podberth plan"))) | .id'
        id=$(gh api --paginate "$comments/$NUMBER/comments" --jq "$ours" | tail -n 1)
        if [ -n "$id" ]; then
          gh api --silent -X PATCH "$comments/comments/$id" -F "body=@$MARKDOWN"
        else
          gh api --silent "$comments/$NUMBER/comments" -F "body=@$MARKDOWN"
        fi
    - name: Fail on harm
      shell: bash
      env:
        STATUS: ${{ steps.plan.outputs.status }}
      run: exit "$STATUS"
