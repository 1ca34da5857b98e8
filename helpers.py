"""The notebooks' one import."""

from gptcourse.assignment import withhold_solutions
from gptcourse.assistant.chatting import Chat
from gptcourse.assistant.examples import to_examples, with_template
from gptcourse.assistant.loop import mean_loss
from gptcourse.assistant.speed import speed_up
from gptcourse.checks.curves import read_curve
from gptcourse.checks.extras.gpt2 import gpt2_logits, miniature_gpt2
from gptcourse.cores import share_cores_in_notebooks
from gptcourse.exporting import export
from gptcourse.lessons.chat_box import chat_box
from gptcourse.lessons.demos import quick_train, sample_text, trained_run
from gptcourse.lessons.hub import gpt2_file, smollm
from gptcourse.lessons.hunts import Bench
from gptcourse.lessons.questions import keep_experiment
from gptcourse.lessons.race import Race
from gptcourse.lessons.sizing import Plan, context_for, example_phrase, fit_to_text, long_enough
from gptcourse.lessons.steps import counted_steps
from gptcourse.lessons.targets import explore_targets
from gptcourse.lessons.tuning import fine_tune, keep_assistant, load_conversations, show_answers
from gptcourse.lessons.watching import announce_time, run_saver, watch
from gptcourse.lessons.wiring import standard_gpt
from gptcourse.page.inside import inputs_of
from gptcourse.page.making import page
from gptcourse.runs import baselines, load_run, pick_device, training_device, validation_loss
from gptcourse.text import copied_share, describe_text, load_text, real_word_share, use_text
from gptcourse.tutor import CheckFailed, check, checkpoint, hint, solution
from gptcourse.views.attention import (
    explore_attention,
    explore_layers,
    explore_score_spread,
    plot_weights,
)
from gptcourse.views.cache import explore_cache_mask
from gptcourse.views.characters import (
    explore_ids,
    explore_window,
    plot_bigram_tables,
    plot_frequencies,
)
from gptcourse.views.clock import show_clock
from gptcourse.views.experiments import explore_parameters, plot_history, plot_lines
from gptcourse.views.heads import every_head, explore_heads, plot_head_scores
from gptcourse.views.output import side_by_side
from gptcourse.views.race import explore_rotation
from gptcourse.views.sampling import explore_sampling, playground
from gptcourse.views.style import visible
from gptcourse.views.tokens import explore_merges, show_tokens
from gptcourse.views.trained import explore_lens, plot_embeddings
from gptcourse.work import mine, progress

share_cores_in_notebooks()
