# The slides of the 90-minute lecture, which tools/lecture.py reads. Type no measured number here.
#   points   a line for each, or `question` for the chapter's Question, or `answer` for that and its Answer
#   figure   a cell's fig- or shows- tag in `chapter`, or `first`
# [[has {} weights]] is the number that the chapter has in that place. The notes gain the slide's
# minutes, its caption and its chapter's Answer.

- title: Why are Transformers hard to optimize?
  minutes: 1
  points: |
    What a very small model can tell us about Adam and SGD
    After Ahn et al., ICLR 2024
  notes: |
    Before the class, open student/pages/playground.html in a browser. Have students install the package and run Chapter 3 once, because the first run on a machine compiles the training code. They need one laptop between two.

- title: The puzzle
  minutes: 4
  points: |
    On convolutional networks, SGD is about as good as Adam
    On Transformers it is much worse, and there is no agreed reason
    Is it noisy gradients? Uneven curvature? Careless tuning?
    The plan: shrink the Transformer until each guess can be tested
  notes: |
    SGD means SGD with momentum throughout. Ask who has trained a Transformer with SGD. Collect guesses, take a vote, and leave them on the board. We return to them at the end.

- title: "The task: learn a line from the prompt"
  minutes: 3
  chapter: 1
  figure: fig-two-prompts
  points: |
    Each prompt is a new regression problem, with its own hidden line
    The weights cannot store the answer, so they must hold a method
  notes: |
    Ask the room to guess the query's height from the dots alone. They have just done in-context regression. Stress that no weight changes between the two panels.

- title: "The model: attention, and nothing else"
  minutes: 3
  chapter: 1
  figure: fig-layer
  points: |
    No softmax, no MLP, no LayerNorm. A layer is cubic in the prompt Z
    Three layers have [[studies has {} weights]] weights, and train in seconds
  notes: |
    Each column of Z is one example with its label. The query's label is blank, and the prediction is read from that slot. Small is the point: we can afford the whole Hessian, many seeds and real tuning.

- title: A layer can take one step of gradient descent
  minutes: 6
  chapter: 1
  figure: fig-depth
  points: |
    With weights set by hand, more layers bring most predictions closer to the truth
    On a few prompts the step is too long. Remember them
  notes: |
    On the board: write the least-squares loss of the prompt's examples, and take one gradient step from w = 0. The prediction for the query is then a sum of labels, each weighted by the inner product of its input with the query. That is attention without a softmax.
    Keep two optimizations apart: the inner one, which the layers perform, and the outer one, which trains their weights. The rest of the lecture is about the outer one.

- title: Training finds something better than descent
  minutes: 2
  chapter: 2
  figure: first
  points: |
    From two layers on, the trained model beats as many tuned steps
    The typical loss is the median squared error over prompts
  notes: |
    Ask why we might want a median here, and what it could hide. Leave the question open until the slide on what training minimises.

- title: Three update rules, on two weights
  minutes: 5
  chapter: 3
  figure: fig-two-weights
  points: |
    Momentum adds up the gradients that agree. Our SGD always has it
    Adam divides each weight's step by the recent size of its gradient
  notes: |
    Work the first step on the board, for a valley 100 times as curved across as along. The steep direction sets the learning rate, and the flat one sets the time.
    Then cover the right panel and ask what each rule does when the whole loss is scaled down. Adam's division does two jobs: it evens the steps between weights, and keeps them from shrinking over time.

- title: Adam wins, but tuning takes most of the lead
  minutes: 4
  chapter: 3
  figure: first
  points: |
    At the paper's learning rates, SGD needs [[SGD needs {} times as many steps]] times as many steps
    The speed-up is SGD's steps over Adam's, to reach the same loss
  notes: |
    Show the left panel first, and read it sideways. Ask what will happen once each optimizer has its own best learning rate, then show the right one.

- title: Adam is hard to mistune
  minutes: 2
  chapter: 3
  figure: fig-learning-rate
  points: |
    The same learning rate for both is not a fair race
    SGD's best learning rate lies close to a cliff
  notes: |
    For Adam the learning rate is a distance. For SGD it multiplies a gradient. Ask why the winners of this search must be run again on fresh seeds: reporting the runs that won would reward luck.

- title: "Live: race them yourself"
  minutes: 5
  points: |
    Open pages/playground.html
    Run "The paper's result", then "SGD catches up"
    Raise SGD's learning rate. Where does it break?
    Now do the same to Adam
  notes: |
    The page is in the student folder, and trains in the browser with no network. Have the room predict each run before it starts. These are single runs, so change the seed before believing a small difference.

- title: "In pairs: Adam's second step"
  minutes: 8
  chapter: 3
  points: |
    Open Chapter 3, run it from the top, and find Exercise 1
    Adam has seen two gradients. Write its second update
    How long is the step if they are equal? And if they are opposite?
    Run the check below your answer
  notes: |
    Watch for a missing bias correction. Equal gradients give a step of one learning rate, however small they are. Opposite ones nearly cancel above the fraction line, but not below it. So Adam slows down where gradients disagree, not where they are small. The solution is in instructor/03_adam_vs_sgd.ipynb.

- title: Three settings, three symptoms
  minutes: 2
  points: |
    Setting 1 is the task so far. Setting 2 has far fewer examples in a prompt
    In Setting 3, most inputs are tiny and a few are huge
    A symptom is a measurement that might explain Adam's lead
    We look at three: gradient noise, uneven curvature, and the bend along a step
  notes: |
    The paper's case for the small model is that it shows the symptoms reported for real Transformers. In the next figures, "published" and "tuned" name the learning rates. A dot is a median over seeds, and a bar is its interval.

- title: "Symptom 1: a rare batch gives a huge gradient"
  minutes: 3
  chapter: 4
  figure: first
  points: |
    Heavy-tailed means further out than Gaussian noise would reach
    The tail can be slight at the initial weights, and grows with training
  notes: |
    Ask what the noise should be compared with: the length of a Gaussian vector is itself skewed.

- title: "Symptom 2: uneven curvature"
  minutes: 3
  chapter: 5
  figure: first
  points: |
    Does Adam steer to where the loss curves more evenly? Not reliably
    In Setting 1, tuning the learning rates reverses the order, yet Adam still leads
  notes: |
    Recall the two-weight valley. R is the largest curvature over the median one. Ask what it says about an explanation when its measure changes sides and the effect does not.

- title: "Symptom 3: Adam's step is the flatter"
  minutes: 3
  chapter: 6
  figure: first
  points: |
    From the same weights, the loss bends less along Adam's step
    So Adam's step can be longer
  notes: |
    Ask why the left panel is the fairer test. On the right, the two optimizers stand in different places, so place and direction are confounded.

- title: "A test: do heavier tails widen the lead?"
  minutes: 3
  chapter: 7
  figure: first
  points: |
    Inputs with more outliers do give more outlying gradients
    Adam's lead does not follow
  notes: |
    So far we have only watched. This is an intervention: turn up the supposed cause. Cover the right panel and have the room draw what the noise explanation predicts.

- title: Tune everything. What is left?
  minutes: 4
  chapter: 12
  figure: first
  points: |
    With learning rate, clip and momentum tuned together, Adam usually still leads
    This is one length of run, with block weights
    Not always: look at the shallowest model, the deepest, and noisy labels
  notes: |
    Clipping scales a long gradient down to a set length. A clip so tight that it always acts gives SGD steps that do not shrink with the loss: the second of Adam's two jobs.

- title: So why does Adam win?
  minutes: 5
  chapter: 13
  figure: first
  points: |
    Take the noise away, and Adam's lead grows
    With block weights, limit SGD's steps or size them by matrix, and most of the lead goes
  notes: |
    This is the centre of the lecture. Take one row at a time: name the explanation, ask what it predicts, then read the dot and its interval. Note the scope: one setting, block weights, short runs, and only the learning rate tuned. With full weights, one step size for each matrix does not match Adam.

- title: What does training minimise?
  minutes: 3
  chapter: 11
  figure: first
  points: question
  notes: |
    Return to the prompts on which the step was too long, and to the question of what a median hides. Take a vote before reading the figure.

- title: "What training minimises: the answer"
  minutes: 2
  chapter: 11
  points: answer
  notes: |
    Ask which loss they would want to be low in a model that they had to deploy, and whether its training curve would tell them.

- title: Does it transfer?
  minutes: 3
  chapter: 14
  figure: first
  points: question
  notes: |
    Ask what a language model has that this task lacks. Then ask what else a proxy would have to beat before we called it useful.

- title: "Does it transfer: the answer"
  minutes: 2
  chapter: 14
  points: answer
  notes: |
    Go back to the three symptoms, and mark on the board which of them the chapter finds again.

- title: Real models
  minutes: 3
  chapter: 16
  figure: first
  points: question
  notes: |
    Have the room say what the small model predicts, and which result would count against it, before reading the figure.

- title: "Real models: the answer"
  minutes: 2
  chapter: 16
  points: answer
  notes: |
    Ask how far these models are from the ones that students use, in size and in length of training.

- title: How sure are we?
  minutes: 3
  points: |
    Open pages/scorecard.html
    Each claim has a statistic, an interval and a verdict
    Most intervals cover the luck of the seeds, but not of the tuning
    Pick a claim that held and one that did not. What would change each verdict?
  notes: |
    Show the scorecard's opening picture in the browser, and do not read every row. Remind the room that these are small experiments, and that the findings are about them.

- title: Back to your guesses
  minutes: 4
  points: |
    In this model, Adam's lead is real, but much of it is tuning
    Noise does not explain it. The size of the steps matters more
    A symptom that comes with an effect need not be its cause
    Which guesses have we tested? How would you test the rest?
  notes: |
    Take the opening vote again. For each guess that is left, ask for an intervention, a statistic and the smallest effect that would matter. Those three make a project proposal.

- title: "Next: an optimizer of your own"
  minutes: 2
  chapter: 15
  points: answer
  notes: |
    Set the exercises of Chapters 1 and 3 as homework. The guide, guide.html, has five projects and their rubric.
