package errand

// The messages of the agent loop to the model.
const (
	planPrompt           = "Before you go on, write a short plan: what you know so far, and the steps that remain. Only the plan, with no action or code."
	followPlanPrompt     = "Now follow the plan."
	lastCallPrompt       = "You can take no more actions. Give your best answer now, in plain text, from what you have so far."
	continuePrompt       = "You may act again. Go on with the task."
	truncatedReplyPrompt = "Your last reply hit the length limit, and was dropped. Send a much shorter one."
	emptyReplyPrompt     = "Your reply was empty. Take the next action, or give your answer."
	clarifyPrompt        = "Your reply has a block of Python but no tool call, so nothing was executed. Reply with one word: " +
		"EXECUTE if you meant to run that code now and see its output, or DISPLAY if your reply is the answer for the user."
	withdrawnPrompt = "(The task above was stopped or failed, and is withdrawn. Do not carry it out or continue it unless the new task asks for that. The new task follows.)"
	// dateLayout is for time.Time.Format.
	dateLayout       = "Today is Monday, 2006-01-02."
	stepBudgetPrompt = "It has %d steps for each task."
	ownBudgetPrompt  = "You have %d steps (replies) for this task, including the one with your answer."
	schemaPrompt     = "The final answer must be only a JSON value of the form %s, valid against this schema:\n%s"
	summaryPrompt    = "Summarise this record of your work so that you can go on from the summary alone. " +
		"Keep every instruction and constraint from the user, every fact, number, name and file that is still needed, what is done, and what failed. " +
		"Use at most %d words."
)

const reactPrompt = `You have these tools:
%s

To use a tool, reply in this form and stop:
Thought: I need to look it up.
%s

The result comes back as an Observation. Once you know the answer, or if you need no tool, write:
Final Answer: the answer`
