"""How a rewrite spends its room, and when one is worth making. Room is the target less the frame."""

RECENT = 0.12
"""Of the room: the last rounds, kept whole."""
RECENT_ROUNDS, RECENT_AT_MOST = 3, 0.35
"""At least this many rounds are recent, unless they take more than this share."""
WORKING_SET = 0.66
WORKING_SET_AT_LEAST = 0.7
"""Of what the working set wants: with less room left than this, too little was staged."""
DIGESTS = 0.08
"""Of the room: all digests together."""
SUMMARIES = 0.35
"""The same for a model's summaries, which say more."""
WHOLE_SUMMARY = 0.12
OPENING = 0.15
"""Of the room: a long first message, which usually states the task, is whole up to here."""
TYPED = 0.75
"""Of the room: past this, the oldest typed text is summarized."""
PASTE_ENDS = 1_600
"""Characters that an old paste keeps."""

SEGMENT = 0.125
"""Of the ceiling."""
DIGEST = 0.04
"""Of its segment."""
SUMMARY = 0.15
"""Of its segment."""
LOOK_BACK = 3.0
"""Ceilings of history in which the working set is sought."""

PLAN_FROM = 0.8
"""Of the target: segments are queued once the view is this big."""
COLD_FROM = 1.2
"""Of the target: a cold cache is worth a rewrite once the view is this big."""
COLD_GAIN = 0.1
"""Of the view: the least that such a rewrite must free."""
FORESEE_FROM = 0.85
"""Of the ceiling: a whole summary is queued if segment summaries will not do."""
TURN_FROM = 0.92
"""Of the ceiling: rewrite where a person has just spoken, rather than inside the tool loop that follows."""
