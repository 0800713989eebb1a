# Draws the jobs of `reference/godot.py`.
extends SceneTree

var order

func _init():
	var file = File.new()
	file.open("res://order.json", File.READ)
	order = parse_json(file.get_as_text())
	call_deferred("draw_all")

func draw_all():
	var behind = Color(order.background[0], order.background[1], order.background[2])
	VisualServer.set_default_clear_color(behind)
	for index in len(order.jobs):
		var job = order.jobs[index]
		var view = Viewport.new()
		view.size = Vector2(job.size[1], job.size[0])
		view.hdr = job.has("camera")
		view.own_world = true
		view.render_target_v_flip = true
		view.render_target_update_mode = Viewport.UPDATE_ALWAYS
		root.add_child(view)
		var node = on_sphere(job, view) if job.has("camera") else on_sprite(job, view)
		if job.has("animation"):
			var player = AnimationPlayer.new()
			node.add_child(player)
			player.add_animation("fit", load("res://" + job.animation))
			player.play("fit")
			player.playback_speed = 0
			player.seek(job.time, true)
		yield(VisualServer, "frame_post_draw")
		yield(VisualServer, "frame_post_draw")
		view.get_texture().get_data().save_png("res://drawn%d.png" % index)
		view.queue_free()
	quit()

func on_sprite(job, view):
	var sprite = Sprite.new()
	sprite.texture = texture(job.textures.TEXTURE, Texture.FLAG_FILTER)
	sprite.position = view.size / 2
	sprite.scale = view.size / sprite.texture.get_size()
	sprite.material = material(job)
	view.add_child(sprite)
	return sprite

func on_sphere(job, view):
	var tool_ = SurfaceTool.new()
	tool_.begin(Mesh.PRIMITIVE_TRIANGLES)
	for corner in order.faces:
		tool_.add_normal(vector(order.normals[corner]))
		tool_.add_uv(vector(order.uv[corner]))
		tool_.add_vertex(vector(order.vertices[corner]))
	var sphere = MeshInstance.new()
	sphere.mesh = tool_.commit(null, 0)  # uncompressed
	sphere.scale = vector(job.scale)
	sphere.material_override = material(job)
	view.add_child(sphere)
	var camera = Camera.new()
	camera.fov = 60
	camera.translation = vector(job.camera)
	view.add_child(camera)
	camera.make_current()
	return sphere

func material(job):
	if job.has("material"):
		return load("res://" + job.material).duplicate()
	var made = ShaderMaterial.new()
	made.shader = load("res://" + job.shader)
	for name in job.values:
		made.set_shader_param(name, vector(job.values[name]) if job.values[name] is Array else job.values[name])
	for name in job.textures:
		made.set_shader_param(name, texture(job.textures[name], Texture.FLAG_FILTER | Texture.FLAG_REPEAT))
	return made

func texture(path, flags):
	var image = Image.new()
	image.load("res://" + path)
	var made = ImageTexture.new()
	made.create_from_image(image, flags)
	return made

func vector(parts):
	match len(parts):
		2: return Vector2(parts[0], parts[1])
		3: return Vector3(parts[0], parts[1], parts[2])
	return Color(parts[0], parts[1], parts[2], parts[3])
