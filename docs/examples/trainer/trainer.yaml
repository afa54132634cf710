command: >
  python train.py {flags} --seed {seed} --output_dir out
  --eval_strategy epoch --save_strategy epoch --load_best_model_at_end
params: {learning_rate: 0.003, num_train_epochs: 5, layers: 1}
read_from: out/**/trainer_state.json
metric: loss
variants: {full: {}, no-layers: {params.layers: 0}}
