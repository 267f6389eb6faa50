name: liftcheck
description: Checks eval suites for free, and can run the paid regression gate on what changed.
branding:
  icon: trending-up
  color: green

inputs:
  path:
    description: A skill, a plugin, an evals folder or the whole repository.
    default: .
  strict:
    description: Whether warnings fail the check too.
    default: "false"
  agent:
    description: Turns the paid regression gate on, with this agent, such as anthropic or claude.
    default: ""
  cmd:
    description: Turns the gate on with a command as the agent.
    default: ""
  model:
    description: The agent's model.
    default: ""
  against:
    description: The commit, branch or tag with the old text. By default, what the change was applied to.
    default: ""
  args:
    description: More flags for `liftcheck run`, such as `--max-cost 2 --pass-env TRACKER_TOKEN`.
    default: ""
  comment:
    description: With true, the gate's report is posted as one pull request comment, and kept up to date.
    default: ""
  comment_id:
    description: Gives this job a comment of its own, where several jobs post on one pull request.
    default: ""
  token:
    description: Posts the comment. It needs the permission to write to pull requests.
    default: ${{ github.token }}

outputs:
  results:
    description: The folder with the gate's summary.md, result.json and results.jsonl.
    value: ${{ steps.gate.outputs.results }}

# Inputs reach the scripts as variables only, so that no branch name or title can become code.
runs:
  using: composite
  steps:
    - name: Install liftcheck
      shell: bash
      run: |
        command -v liftcheck > /dev/null && exit
        home="$RUNNER_TEMP/liftcheck"
        # Without -I, Python would take the repository's own venv.py or pip.py for its modules.
        python3 -I -m venv "$home"
        "$home/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        # The environment's own python must not take the place of the job's.
        mkdir -p "$home/on-path"
        ln -sf "$home/bin/liftcheck" "$home/on-path/"
        echo "$home/on-path" >> "$GITHUB_PATH"

    - name: Check the suites
      shell: bash
      env:
        SUITES: ${{ inputs.path }}
        STRICT: ${{ inputs.strict }}
      run: |
        flags=(--format github)
        case "$STRICT" in
          true | True | TRUE) flags+=(--strict) ;;
          false | False | FALSE | "") ;;
          *) echo "::error::The input strict takes true or false."; exit 2 ;;
        esac
        liftcheck check "${flags[@]}" -- "$SUITES"

    - name: Run the regression gate
      id: gate
      if: inputs.agent != '' || inputs.cmd != ''
      shell: bash
      env:
        SUITES: ${{ inputs.path }}
        AGENT: ${{ inputs.agent }}
        AGENT_COMMAND: ${{ inputs.cmd }}
        MODEL: ${{ inputs.model }}
        AGAINST: ${{ inputs.against }}
        MORE_FLAGS: ${{ inputs.args }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
        PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        if [[ -z "$AGAINST" ]]; then
          # A pull request is checked out merged into its base branch as that is now, which may
          # be past the event's base. A shallow checkout has the parents only in the commit's text.
          read -r first second <<< "$(git cat-file commit HEAD | sed -n '1,/^$/s/^parent //p' | xargs)"
          [[ -n "$second" && "$second" == "$PULL_REQUEST_HEAD" ]] && AGAINST=$first || AGAINST=$EVENT_BASE
        fi
        # A branch's first push has forty zeros for the commit before it.
        if [[ "$AGAINST" =~ ^0*$ ]]; then
          echo "::error::This event has no earlier commit to compare with. Set the input against."
          exit 2
        fi
        # A checkout is shallow unless it is told otherwise.
        if ! old=$(git rev-parse --verify --quiet --end-of-options "$AGAINST^{commit}"); then
          # A depth would cut the history of one that is whole.
          [[ $(git rev-parse --is-shallow-repository) == true ]] && depth=--depth=1 || depth=
          git fetch --quiet --no-tags ${depth:+"$depth"} --end-of-options origin "${AGAINST#origin/}"
          old=$(git rev-parse "FETCH_HEAD^{commit}")
        fi

        results=$(mktemp -d "$RUNNER_TEMP/liftcheck-results.XXXXXX")
        echo "results=$results" >> "$GITHUB_OUTPUT"
        flags=(--changed "$old" --against "$old" --runs 1 --confirm --out "$results")
        [[ -z "$AGENT" ]] || flags+=("--agent=$AGENT")
        [[ -z "$AGENT_COMMAND" ]] || flags+=("--cmd=$AGENT_COMMAND")
        [[ -z "$MODEL" ]] || flags+=("--model=$MODEL")
        # xargs knows quotes, and expands nothing. An open quote must not drop a --max-cost.
        words=$(xargs printf '%s\n' <<< "$MORE_FLAGS")
        while IFS= read -r word; do
          [[ -z "$word" ]] || flags+=("$word")
        done <<< "$words"

        # The log shows what a model wrote, which must not be read as workflow commands.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        code=0
        liftcheck run "${flags[@]}" -- "$SUITES" || code=$?
        echo "::$resume::"
        [[ ! -f "$results/summary.md" ]] || cat "$results/summary.md" >> "$GITHUB_STEP_SUMMARY"
        exit "$code"

    - name: Comment on the pull request
      if: ${{ !cancelled() && inputs.comment != '' }}
      shell: bash
      env:
        COMMENT: ${{ inputs.comment }}
        COMMENT_ID: ${{ inputs.comment_id }}
        TOKEN: ${{ inputs.token }}
        RESULTS: ${{ steps.gate.outputs.results }}
      run: python3 -I "$GITHUB_ACTION_PATH/action/comment.py"
