# The built-in layouts, in the keys that docs/reference/checkpoints.md explains. If two would claim
# a checkpoint, the earlier wins, so each layout comes before the layouts that it wraps. A trainer
# needs no layout if the general rule gets it right. `check: NAME` runs the code in check_NAME.cc as
# well.
layouts:
  # kohya's scripts save through Accelerate, under names of their own.
  kohya:
    pattern: ["*-step{step}-state", "*-{epoch}-state"]
    signs: [random_states_*.pkl, optimizer.bin, train_state.json]
    marker: random_states_0.pkl
    check: accelerate

  # The user's script decides what a checkpoint holds. Ray Train 2 names checkpoints by their time.
  ray:
    pattern: ["checkpoint_{step}", "checkpoint_????-??-??_*"]
    signs: [../checkpoint_manager_snapshot.json, ../params.json & ../result.json]
    required: "*"
    optional: "*"

  accelerate:
    pattern: "checkpoint_{step}"
    signature:
      - random_states_*.pkl & !trainer_state.json & !training_args.bin
      - scheduler.bin & !trainer_state.json & !training_args.bin
      - optimizer.bin & model*.safetensors & !trainer_state.json & !training_args.bin
      - latest & pytorch_model
    signs: [pytorch_model_fsdp_0, optimizer.bin]
    first_files: [.tmp*, model.safetensors, model_*.safetensors, pytorch_model*]
    marker: random_states_0.pkl
    optional: [model_*, pytorch_model_*, "*/*.safetensors", "*.bin", scaler.pt, custom_checkpoint_*]
    check: accelerate

  orbax:
    pattern: "{step}"
    signature: [_CHECKPOINT_METADATA, _METADATA & manifest.ocdbt, default/_METADATA, state/_METADATA]
    signs: commit_success.txt
    marker: _CHECKPOINT_METADATA
    optional: [_CHECKPOINT_METADATA, "*/_METADATA"]
    check: orbax

  nemo:
    pattern: ["*step=*", "*epoch=*", "*.ckpt"]
    marker: [weights/metadata.json, metadata.json]
    optional: [common.pt, weights/common.pt]
    check: nemo

  megatron_bridge:
    pattern: "iter_{step}"
    signs: [run_config.yaml & __*.distcp, train_state.pt & __*.distcp, ../latest_train_state.pt]
    marker: [metadata.json, .metadata]
    required: [run_config.yaml, train_state.pt]
    optional: [metadata.json, common.pt]
    pointer: latest_checkpointed_iteration.txt
    pointer_text: "{step}"
    check: megatron

  megatron:
    pattern: ["iter_{step}", release]
    signs:
      - mp_rank_?? & !*_states.pt
      - mp_rank_??_??? & !*_states.pt
      - mp_rank_??_???_???
      - __*.distcp & metadata.json
      - common.pt
      - ../latest_checkpointed_iteration.txt
    optional: [metadata.json, common.pt]
    marker: [metadata.json, mp_rank_00/model_optim_rng.pt, .metadata]
    pointer: latest_checkpointed_iteration.txt
    pointer_text: "{step}"
    check: megatron

  verl:
    pattern: "global_step_{step}"
    signs: [actor, "*_world_size_*_rank_*.pt", ../latest_checkpointed_iteration.txt]
    optional: "*"
    pointer: latest_checkpointed_iteration.txt
    check: contents

  deepspeed_universal:
    signature: zero & *_model_states.pt
    optional: "*"
    pointer: latest_universal
    pointer_text: "{name}"
    check: contents

  deepspeed:
    pattern: "global_step{step}"
    signature: [mp_rank_*_states.pt, zero_pp_rank_*_states.pt, bf16_zero_pp_rank_*_states.pt]
    first_files: layer_*_states.pt
    marker: [mp_rank_00_model_states.pt, zero_pp_rank_0_mp_rank_00_model_states.pt]
    pointer: latest
    pointer_text: "{name}"
    check: deepspeed

  # A published model has Lightning's version in it too, but only a checkpoint has the key `loops`.
  lightning:
    pattern: "*.ckpt"
    signs:
      - ../*epoch=*.ckpt
      - ../*step=*.ckpt
      - ../last.ckpt
      - ../last-v*.ckpt
      - ../hpc_ckpt_*.ckpt
      - meta.pt
      - ":pytorch-lightning_version & :loops"
    check: lightning

  # SpeechBrain writes CKPT.yaml first, so only the neighbors show which files are still to come.
  speechbrain:
    pattern: CKPT+*
    required: [CKPT.yaml, "*.ckpt"]
    optimizer: "*opt*.ckpt"
    optional: "*"

  nanotron:
    pattern: "{step}"
    signs: [checkpoint_metadata.json, config.yaml & model]
    marker: checkpoint_metadata.json
    optional: "*"
    pointer: latest.txt
    check: contents

  olmo_core:
    pattern: "step{step}"
    signs: [train/rank0.pt, model_and_optim & .metadata.json]
    marker: .metadata.json
    required: [train/rank0.pt, model_and_optim/.metadata]
    check: contents

  automodel:
    pattern: "epoch_{epoch}_step_{step}"
    signs: [step_scheduler.pt, .incomplete]
    unfinished: .incomplete
    optional: "*"
    check: contents

  # torchtune's last checkpoint has no training state, and is whole all the same.
  torchtune:
    pattern: ["epoch_{epoch}", "step_{step}"]
    signs: recipe_state.pt
    optional: ["*.safetensors", "*.bin", config.json]
    check: contents

  litgpt:
    pattern: ["step-{step}", final]
    signs: lit_model.pth*
    optional: "*"
    resume: lit_model.pth
    check: contents

  trainer:
    pattern: ["checkpoint-{step}", tmp-checkpoint-*]
    signature:
      - trainer_state.json & optimizer.pt
      - trainer_state.json & scheduler.pt
      - trainer_state.json & rng_state*.pth
      - training_args.bin & optimizer.pt
      - training_args.bin & scheduler.pt
      - training_args.bin & rng_state*.pth
    signs: [trainer_state.json, training_args.bin, optimizer.pt & scheduler.pt & rng_state*.pth]
    first_files: [.tmp*, "*config.json", "*.index.json", "*token*", vocab.*, merges.txt, "*.model",
      chat_template.*, README.md, "*.py", model*.safetensors, adapter_model.*, pytorch_model*,
      optimizer_0, optimizer.bin, scheduler.pt, rng_state*.pth, checkpoint-is-incomplete.txt]
    marker: trainer_state.json
    unfinished: checkpoint-is-incomplete.txt
    check: trainer

  dcp:
    pattern: "step-{step}"
    signature: __*.distcp
    signs: .metadata
    marker: .metadata
    optional: "*"
    check: dcp

  tensorflow:
    pattern: ["*.data-*-of-*", checkpoint]
    marker: "../{name}.index"
    check: tensorflow

  keras:
    pattern: ["*.keras", "*.weights.json", "*.h5", "*.hdf5"]
    signature: training_metadata.json* & latest.weights.h5*
    marker: training_metadata.json
    check: keras

  fairseq:
    pattern: ["checkpoint{epoch}.pt", "checkpoint{epoch}-shard*.pt", "checkpoint_{epoch}_{step}.pt",
      "checkpoint_{epoch}_{step}-shard*.pt"]
    signs: [":last_optimizer_state", ":optimizer_history"]
    check: contents

  # These two have no pattern. Their checks recognise a folder of any name by its files.
  peft:
    marker: adapter_config.json
    optional: "*"
    check: peft

  model:
    marker: [model.safetensors, model.safetensors.index.json, config.json]
    optional: "*"
    check: model

  # The general rule. It is called `torch` if the entry is a torch file, and `general` otherwise.
  torch:
    optional: "*"
    check: contents

  general:
    optional: "*"
    check: contents
